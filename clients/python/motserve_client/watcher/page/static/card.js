// One camera: its live picture and its health.

import { ask, byId, moment, sentence, sleep } from "./dom.js";
import { Painter } from "./painter.js";

const TRAIL_SECONDS = 2;
const GRID_FPS = 6;
const LARGE_FPS = 20;

export class Card {
  /** A shape that is being drawn, and the saved one that it would replace. */
  draft = null;
  isLarge = false;
  #frame = null;
  #trails = new Map();
  #isOnScreen = false;
  #observer = new IntersectionObserver((entries) => (this.#isOnScreen = entries.at(-1).isIntersecting));
  #resizes = new ResizeObserver(() => requestAnimationFrame(() => this.paint()));

  constructor(name) {
    this.name = name;
    this.element = byId("card").content.firstElementChild.cloneNode(true);
    this.canvas = this.element.querySelector("canvas");
    this.element.querySelector("h2").textContent = name;
    this.#observer.observe(this.element);
    this.#resizes.observe(this.element);
    this.#follow();
  }

  show(report, now) {
    this.report = report;
    const { state, problem, since, frames, frames_per_second: rate, age_seconds: age, share_counted: share } = report;
    const health = [`${rate.toFixed(rate < 10 ? 1 : 0)} fps`, `${age.toFixed(1)} s old`];
    if (frames.dropped) health.push(`${frames.dropped.toLocaleString()} dropped`);
    if (frames.error) health.push(`${frames.error.toLocaleString()} refused`);
    const part = (name) => this.element.querySelector(`.${name}`);
    this.element.className = `card ${state}`;
    part("state").textContent = state === "ended" ? "counted" : state === "up" && share !== null ? `${Math.floor(100 * share)}% counted` : state;
    part("problem").textContent = problem ? `${sentence(problem)}, since ${moment(since, now)}` : "";
    part("health").textContent = state === "up" ? health.join(" · ") : "";
    this.paint();
  }

  paint() {
    if (!this.report || !this.#isOnScreen || !this.canvas.clientWidth) return;
    const { image, tracks = [] } = this.#frame ?? {};
    const aspect = image ? image.width / image.height : 16 / 9;
    this.element.style.setProperty("--aspect", aspect);
    const painter = new Painter(this.canvas, aspect);
    if (image) painter.picture(image);
    const replaced = this.draft?.replaces;
    for (const shape of this.report.shapes) {
      const isReplaced = shape.kind === replaced?.kind && shape.name === replaced.name;
      if (!isReplaced && (this.isLarge || shape.kind !== "ground")) painter.shape(shape);
    }
    for (const track of tracks) painter.track(track, this.#trails.get(track.id).map(({ place }) => place));
    if (this.draft) painter.shape(this.draft, true);
    const named = (name) => this.report.shapes.find((shape) => shape.name === name && ["lines", "zones"].includes(shape.kind));
    if (this.draft?.ends.length) painter.movement(this.draft.ends.map(named).filter(Boolean));
  }

  remove() {
    this.#observer.disconnect();
    this.#resizes.disconnect();
    this.element.remove();
    this.isRemoved = true;
  }

  /** Asks for one picture at a time, and for none while it cannot be seen. */
  async #follow() {
    while (!this.isRemoved) {
      const pause = sleep(1 / (this.isLarge ? LARGE_FPS : GRID_FPS));
      if (this.#isOnScreen && !document.hidden) await this.#fetchPicture().catch(() => sleep(1));
      await pause;
    }
  }

  async #fetchPicture() {
    const width = Math.round(this.canvas.clientWidth * Math.min(devicePixelRatio, 2));
    const after = width === this.#frame?.width ? this.#frame.name : "";
    const frame = await ask(`api/picture?${new URLSearchParams({ camera: this.name, width, after })}`);
    if (!frame) return;
    const image = Object.assign(new Image(), { src: `data:image/jpeg;base64,${frame.jpeg}` });
    await image.decode();
    const recent = (id) => (this.#trails.get(id) ?? []).filter(({ time }) => Math.abs(frame.time - time) < TRAIL_SECONDS);
    this.#trails = new Map(frame.tracks.map(({ id, place }) => [id, [...recent(id), { time: frame.time, place }]]));
    this.#frame = { ...frame, image, width };
    this.paint();
  }
}
