// The page: a grid of cameras, or the large view of the one that the address names.

import { Card } from "./card.js";
import { ask, byId, element, moment, sentence, showRows, sleep } from "./dom.js";
import { Editor } from "./editor.js";
import { events, outputRow } from "./outputs.js";

const POLL_SECONDS = 0.5;

let cards = new Map();
const editor = new Editor(showSite);

function showSite({ name, now, starting, cameras, problems, since, outputs, unsaved }) {
  document.title = `${name} · motserve`;
  byId("site-name").textContent = name;
  byId("summary").textContent = summarize(cameras);
  byId("starting").textContent = starting ? `${sentence(starting)}…` : "";
  const lines = problems.map((text) => `${text} (since ${moment(since[text], now)})`);
  if (unsaved) lines.push(`${events(unsaved)} only in memory, and will be lost if the watcher stops.`);
  showProblems(lines);
  showRows(byId("outputs"), outputs.map((output) => outputRow(output, now, showSite)));
  const before = cards;
  cards = new Map(cameras.map(({ name }) => [name, before.get(name) ?? new Card(name)]));
  for (const card of before.values()) if (!cards.has(card.name)) card.remove();
  for (const camera of cameras) cards.get(camera.name).show(camera, now);
  arrange();
}

/** Such as "2 of 3 up · 1 starting". A file that has ended is not a camera that is down. */
function summarize(cameras) {
  const count = (wanted) => cameras.filter(({ state }) => state === wanted).length;
  const running = cameras.length - count("ended");
  const parts = running > count("starting") ? [`${count("up")} of ${running} up`] : [];
  for (const state of ["starting", "ended"]) if (count(state)) parts.push(`${count(state)} ${state}`);
  return parts.join(" · ");
}

function showProblems(lines) {
  showRows(byId("problems"), lines.map((text) => element("li", "", text)));
}

function place(parent, wanted) {
  const elements = wanted.map((card) => card.element);
  const isSame = elements.length === parent.children.length && elements.every((one, at) => one === parent.children[at]);
  if (!isSame) parent.replaceChildren(...elements);
}

function arrange() {
  const large = cards.get(new URLSearchParams(location.hash.slice(1)).get("camera")) ?? null;
  for (const card of cards.values()) {
    card.isLarge = card === large;
    if (card.isLarge) card.element.removeAttribute("href");
    else card.element.href = `#${new URLSearchParams({ camera: card.name })}`;
  }
  byId("grid").hidden = Boolean(large);
  byId("detail").hidden = !large;
  place(byId("grid"), [...cards.values()].filter((card) => !card.isLarge));
  place(byId("stage"), large ? [large] : []);
  editor.show(large);
}

// The browser has the token as a cookie now, so it need not stay on the screen.
history.replaceState(null, "", location.pathname + location.hash);
addEventListener("hashchange", arrange);
let silentSince = null;
for (;;) {
  if (!document.hidden) {
    const answer = await ask("api/site").catch((error) => error);
    const now = Date.now() / 1000;
    silentSince = answer instanceof Error ? (silentSince ?? now) : null;
    document.body.classList.toggle("offline", Boolean(silentSince));
    if (!silentSince) showSite(answer);
    else {
      const cause = answer.status === 401 ? answer.message : "The watcher does not answer.";
      showProblems([`${cause} What you see is out of date, since ${moment(silentSince, now)}.`]);
    }
  }
  await sleep(POLL_SECONDS);
}
