// The panel beside the large view: a camera's shapes, and drawing, moving and deleting one.

import { breakdown, figures } from "./counts.js";
import { byId, element, post } from "./dom.js";

const KINDS = {
  lines: { word: "line", least: 2, hint: "Drag across the picture, or click the line's two ends. The arrow shows the way in." },
  zones: { word: "zone", least: 3, hint: "Click each corner of the area, on the ground where people stand." },
  masks: { word: "mask", least: 3, hint: "Click each corner of an area that takes in the whole of what to hide." },
};
const GRAB_PIXELS = 18;
const SNAP_SHARE = 0.015; // A point this near the border is meant to be on it.

export class Editor {
  #card = null;
  #dragged = null;
  #onSaved;
  #listed = "";

  constructor(onSaved) {
    this.#onSaved = onSaved;
    for (const button of byId("tools").children) button.onclick = () => this.#begin(this.#blank(button.dataset.kind));
    byId("cancel").onclick = () => this.#begin(null);
    byId("delete").onclick = () => confirm(`Delete ${this.#card.draft.name}?`) && this.#send("delete");
    byId("draft-name").oninput = ({ target }) => this.#change({ name: target.value });
    byId("draft").onsubmit = (event) => {
      event.preventDefault();
      this.#send(this.#card.draft.replaces ? "move" : "add");
    };
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#card && this.#begin(null));
    const stage = byId("stage");
    stage.onpointerdown = (event) => this.#card.draft && event.target === this.#card.canvas && this.#press(event);
    stage.onpointermove = (event) => this.#dragged !== null && this.#drag(event);
    stage.onpointerup = stage.onpointercancel = () => (this.#dragged = null);
  }

  /** Show a card's shapes, or none. */
  show(card) {
    if (card !== this.#card) {
      if (this.#card) this.#begin(null);
      this.#card = card;
    }
    const shapes = card?.report.shapes ?? [];
    // The rows are made again only when the shapes change, so that a button is not replaced under a finger.
    const listed = JSON.stringify(shapes.map(({ kind, name, points }) => [kind, name, points]));
    if (listed !== this.#listed) byId("shapes").replaceChildren(...shapes.map((shape) => this.#row(shape)));
    this.#listed = listed;
    shapes.forEach((shape, index) => {
      const row = byId("shapes").children[index];
      row.querySelector(".figures").replaceWith(figures(shape));
      row.querySelector(".classes").textContent = breakdown(shape);
    });
  }

  #row(shape) {
    const edit = element("button", "", "Edit");
    edit.onclick = () => this.#begin({ ...shape, replaces: shape });
    return element("li", shape.kind, element("h3", "", shape.name), edit, figures(shape), element("p", "classes"));
  }

  #blank(kind) {
    const taken = new Set(this.#card.report.shapes.map(({ name }) => name));
    let number = 1;
    while (taken.has(`${KINDS[kind].word} ${number}`)) number += 1;
    return { kind, name: `${KINDS[kind].word} ${number}`, points: [] };
  }

  #begin(draft) {
    this.#card.draft = draft;
    this.#dragged = null;
    byId("detail").classList.toggle("drafting", Boolean(draft));
    byId("draft").hidden = !draft;
    byId("tools").hidden = Boolean(draft);
    if (!draft) return this.#card.paint();
    byId("draft").className = draft.kind;
    byId("hint").textContent = draft.replaces ? "Drag a point to move it." : KINDS[draft.kind].hint;
    byId("delete").hidden = !draft.replaces;
    Object.assign(byId("draft-name"), { value: draft.name, disabled: Boolean(draft.replaces) });
    this.#change({});
  }

  #change(values) {
    const draft = Object.assign(this.#card.draft, values);
    byId("save").disabled = draft.points.length < KINDS[draft.kind].least;
    byId("draft-error").textContent = "";
    this.#card.paint();
  }

  #pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.#card.canvas.getBoundingClientRect();
    const snap = (share) => (share < SNAP_SHARE ? 0 : share > 1 - SNAP_SHARE ? 1 : share);
    return [snap((clientX - left) / width), snap((clientY - top) / height)];
  }

  #isNear([x0, y0], [x1, y1]) {
    const { clientWidth, clientHeight } = this.#card.canvas;
    return Math.hypot((x1 - x0) * clientWidth, (y1 - y0) * clientHeight) < GRAB_PIXELS;
  }

  #press(event) {
    const { kind, points, replaces } = this.#card.draft;
    const point = this.#pointAt(event);
    const grabbed = points.findIndex((other) => this.#isNear(point, other));
    if (grabbed < 0 && (replaces || (kind === "lines" && points.length > 1))) return;
    event.target.setPointerCapture(event.pointerId);
    this.#dragged = grabbed < 0 ? points.length : grabbed;
    if (grabbed < 0) this.#change({ points: [...points, point] });
  }

  #drag(event) {
    const { kind, points } = this.#card.draft;
    const point = this.#pointAt(event);
    if (kind === "lines" && points.length === 1) {
      if (this.#isNear(point, points[0])) return;
      this.#dragged = 1; // Dragging from a line's first point draws it.
    }
    this.#change({ points: Object.assign([...points], { [this.#dragged]: point }) });
  }

  async #send(action) {
    const { kind, name, points, replaces } = this.#card.draft;
    const body = { action, camera: this.#card.name, kind, name, points, old_points: replaces?.points };
    try {
      const site = await post("api/edit", body);
      if (this.#card) this.#begin(null);
      this.#onSaved(site);
    } catch (error) {
      byId("draft-error").textContent = error.message;
    }
  }
}
