// The page: the overview, or the large view of the camera that the address names.

import { Card } from "./card.js";
import { Day } from "./day.js";
import { ask, byId, clock, element, moment, sentence, showRows, sleep } from "./dom.js";
import { Editor } from "./editor.js";
import { events, outputRow } from "./outputs.js";

const POLL_SECONDS = 0.5;
const DAY_POLL_SECONDS = 2;
const ENDINGS = {
  finished: "Finished. These are the totals. For a spreadsheet, run motserve report.",
  failed: "Finished, but not everything was counted or written. The watcher's log says why.",
  stopped: "The watcher has been stopped. These were its last figures.",
};
const PREVIEW = "This is a preview. Shapes are saved, but no counts or events are. A recording's totals are those of one pass.";

let cards = new Map();
let ending = null;
const editor = new Editor(showSite);
const day = new Day();

function showSite(site) {
  const { name, now, starting, cameras, problems, since, outputs, unsaved } = site;
  clock.timeZone = site.timezone ?? undefined;
  ending = site.ending;
  document.title = `${name} · motserve`;
  byId("site-name").textContent = name;
  byId("summary").textContent = ending === "stopped" ? "" : summarize(cameras);
  byId("summary").className = cameras.some(({ state }) => state === "down") ? "down" : "up";
  byId("starting").textContent = starting ? `${sentence(starting)}…` : "";
  byId("status").textContent = ENDINGS[ending] ?? (site.is_preview ? PREVIEW : "");
  byId("open-report").disabled = Boolean(ending);
  const lines = problems.map((text) => `${text} (since ${moment(since[text], now)})`);
  if (unsaved) lines.push(`${events(unsaved)} only in memory, and will be lost if the watcher stops.`);
  showProblems(lines);
  showRows(byId("outputs"), outputs.map((output) => outputRow(output, now, showSite)));
  const before = cards;
  cards = new Map(cameras.map(({ name }) => [name, before.get(name) ?? new Card(name)]));
  for (const card of before.values()) if (!cards.has(card.name)) card.remove();
  for (const camera of cameras) cards.get(camera.name).show(camera, now);
  day.showCameras(cameras);
  const added = cameras.filter(({ name }) => !before.has(name));
  if (editor.card?.isRemoved && added.length === 1) history.replaceState(null, "", addressOf(added[0])); // It was renamed.
  arrange();
}

/** Such as "2 of 3 up · 1 starting". A file that has ended is not a camera that is down. */
function summarize(cameras) {
  const count = (wanted) => cameras.filter(({ state }) => state === wanted).length;
  const running = cameras.length - count("ended");
  const parts = running > count("starting") ? [`${count("up")} of ${running} up`] : [];
  for (const [state, word] of [["starting", "starting"], ["ended", "counted"]]) if (count(state)) parts.push(`${count(state)} ${word}`);
  return parts.join(" · ");
}

function showProblems(lines) {
  showRows(byId("problems"), lines.map((text) => element("li", "", text)));
}

const addressOf = ({ name }) => `#${new URLSearchParams({ camera: name })}`;

function place(parent, wanted) {
  const elements = wanted.map((card) => card.element);
  const isSame = elements.length === parent.children.length && elements.every((one, at) => one === parent.children[at]);
  if (!isSame) parent.replaceChildren(...elements);
}

function arrange() {
  const large = cards.get(new URLSearchParams(location.hash.slice(1)).get("camera")) ?? null;
  const isLeaving = editor.card && !editor.card.isRemoved && large !== editor.card;
  if (isLeaving && !editor.giveUp()) return history.replaceState(null, "", addressOf(editor.card));
  for (const card of cards.values()) {
    card.isLarge = card === large;
    if (card.isLarge) card.element.removeAttribute("href");
    else card.element.href = addressOf(card);
  }
  byId("overview").hidden = Boolean(large);
  byId("detail").hidden = !large;
  place(byId("grid"), [...cards.values()].filter((card) => !card.isLarge));
  place(byId("stage"), large ? [large] : []);
  editor.show(large);
}

async function followSite() {
  let silentSince = null;
  for (;;) {
    const answer = await ask("api/site").catch((error) => error);
    const now = Date.now() / 1000;
    // A watcher that has said that it is ending is expected to fall silent.
    silentSince = answer instanceof Error && (answer.status || !ending) ? (silentSince ?? now) : null;
    document.body.classList.toggle("offline", Boolean(silentSince));
    if (silentSince) {
      const cause = answer.status === 401 ? answer.message : "The watcher does not answer.";
      showProblems([`${cause} What you see is out of date, since ${moment(silentSince, now)}.`]);
    } else if (!(answer instanceof Error)) {
      showSite(answer);
      if (ending) await day.refresh(true).catch(() => {});
    }
    await sleep(document.hidden ? DAY_POLL_SECONDS : POLL_SECONDS);
  }
}

async function followDay() {
  for (let isFirst = true; ; isFirst = false) {
    if (isFirst || !document.hidden) await day.refresh().catch(() => {}); // The other poll tells what is wrong.
    await sleep(DAY_POLL_SECONDS);
  }
}

// The browser has the token as a cookie now, so it need not stay on the screen.
history.replaceState(null, "", location.pathname + location.hash);
addEventListener("hashchange", arrange);
followDay();
followSite();
