// The overview's history: the chosen day's tiles, the latest events and alerts, and the report.

import { ask, byId, duration, element, fetchOk, sentence, showRows } from "./dom.js";
import { tilesOf } from "./tiles.js";

const DAY_MILLISECONDS = 86_400_000;
const DOINGS = {
  cross: ({ name, direction }) => `crossed ${name}, ${direction}`,
  enter: ({ name }) => `entered ${name}`,
  leave: ({ name, dwell_seconds }) => `left ${name} after ${duration(dwell_seconds)}`,
  stay: ({ name, dwell_seconds }) => `in ${name} for ${duration(dwell_seconds)}`,
  move: ({ name }) => `went ${name}`,
};

export class Day {
  /** With none, today is shown, also after midnight. */
  #chosen = "";
  #day = null;
  #reports = new Map();

  constructor() {
    byId("date").onchange = ({ target }) => this.#choose(target.value);
    byId("earlier").onclick = () => this.#step(-1);
    byId("later").onclick = () => this.#step(1);
    const form = byId("report").querySelector("form");
    byId("open-report").onclick = () => {
      form.elements.from.value = form.elements.to.value = byId("days").hidden ? "" : byId("date").value;
      byId("report").showModal();
    };
    form.querySelector("[type=button]").onclick = () => byId("report").close();
    form.onsubmit = (event) => (event.preventDefault(), download(form));
  }

  /** `isFinal` tells a watcher that is ending that it need not wait any longer. */
  async refresh(isFinal = false) {
    const date = this.#chosen;
    const day = await ask(`api/day?${new URLSearchParams({ date, ...(isFinal && { final: 1 }) })}`);
    if (date !== this.#chosen) return;
    this.#day = day;
    this.#show();
  }

  /** The cameras as they are now, for who is inside. */
  showCameras(cameras) {
    const isFirst = !this.#reports.size;
    this.#reports = new Map(cameras.map((camera) => [camera.name, camera]));
    if (isFirst && this.#day) this.#show();
  }

  #show() {
    const { date, today, cameras, events, alerts } = this.#day;
    const hasLive = cameras.some((camera) => !("recorded" in camera));
    const name = new Date(date).toLocaleDateString(undefined, { weekday: "long", day: "numeric", month: "long", timeZone: "UTC" });
    byId("day-name").replaceChildren(...(!hasLive ? ["Recordings"] : date === today ? ["Today", element("small", "", name)] : [name]));
    byId("days").hidden = !hasLive;
    if (document.activeElement !== byId("date")) Object.assign(byId("date"), { value: date, max: today });
    byId("later").disabled = date >= today;
    // Who is inside is known only while the camera is up.
    const isNow = (camera) => date === today && !("recorded" in camera) && this.#reports.get(camera.name)?.state === "up";
    showRows(byId("tiles"), cameras.flatMap((camera) => tilesOf(camera, isNow(camera) ? this.#reports.get(camera.name) : null)));
    for (const [id, notices] of Object.entries({ events, alerts })) {
      byId(id).hidden = !notices.length;
      showRows(byId(id).querySelector("ul"), notices.map(noticeRow));
    }
  }

  #step(days) {
    this.#choose(new Date(Date.parse(byId("date").value) + days * DAY_MILLISECONDS).toISOString().slice(0, 10));
  }

  #choose(date) {
    this.#chosen = date === this.#day?.today ? "" : date;
    if (date) byId("date").value = date;
    this.refresh().catch(() => {}); // The next poll tells what is wrong.
  }
}

function noticeRow(event) {
  const speed = "speed_kmh" in event ? ` · ${event.speed_kmh.toFixed(0)} km/h` : "";
  const text = element("span", "", `${sentence(event.class_name)} ${DOINGS[event.kind](event)}`, element("p", "note", event.camera + speed));
  const row = element("li", "", text, element("time", "note", event.when));
  if (event.picture) {
    const image = Object.assign(new Image(), { src: event.picture, alt: "The picture of the alert" });
    row.prepend(Object.assign(element("a", "", image), { href: event.picture, target: "_blank" }));
  }
  return row;
}

async function download(form) {
  const query = new URLSearchParams(new FormData(form));
  const button = form.querySelector("button");
  [button.disabled, byId("report-error").textContent] = [true, ""];
  try {
    const href = URL.createObjectURL(await (await fetchOk(`api/report?${query}`)).blob());
    const name = [byId("site-name").textContent, ...new Set([query.get("from"), query.get("to")])].filter(Boolean).join("_");
    Object.assign(element("a", ""), { href, download: `${name}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    byId("report").close();
  } catch (error) {
    byId("report-error").textContent = sentence(error.message);
  }
  button.disabled = false;
}
