// The page: a grid of cameras, or the large view of the one that the address names.

import { Card } from "./card.js";
import { ask, byId, element, sleep } from "./dom.js";
import { Editor } from "./editor.js";

const POLL_SECONDS = 0.5;

let cards = new Map();
const editor = new Editor(showSite);

function showSite({ name, cameras, problems }) {
  document.title = `${name} · motserve`;
  byId("site-name").textContent = name;
  byId("summary").textContent = `${cameras.filter(({ state }) => state === "up").length} of ${cameras.length} up`;
  showProblems(problems);
  const before = cards;
  cards = new Map(cameras.map(({ name }) => [name, before.get(name) ?? new Card(name)]));
  for (const card of before.values()) if (!cards.has(card.name)) card.remove();
  for (const camera of cameras) cards.get(camera.name).show(camera);
  arrange();
}

function showProblems(problems) {
  const list = byId("problems");
  if (list.textContent !== problems.join("")) list.replaceChildren(...problems.map((text) => element("li", "", text)));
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

addEventListener("hashchange", arrange);
for (;;) {
  if (!document.hidden) {
    const site = await ask("api/site").catch(() => null);
    document.body.classList.toggle("offline", !site);
    if (site) showSite(site);
    else showProblems(["The watcher does not answer. What you see is out of date."]);
  }
  await sleep(POLL_SECONDS);
}
