// The panel beside the large view: a camera's shapes, and the draft that adds, changes or deletes one.

import { breakdown, figures } from "./counts.js";
import { byId, element, post, sentence } from "./dom.js";
import { Pointer } from "./pointer.js";

const KINDS = {
  lines: { word: "line", least: 2, hint: "Drag across the picture, or click the line's two ends. The arrow shows the way in." },
  zones: { word: "zone", least: 3, hint: "Click each corner of the area, on the ground where people stand." },
  masks: { word: "mask", least: 3, hint: "Click each corner of an area that takes in the whole of what to hide." },
  movements: { word: "movement", least: 0, hint: "Click the line or the zone where it begins, and then the one where it ends." },
  ground: { word: "ground", least: 4, hint: "Click the four corners of a rectangle on the ground, in order, and give the lengths of two sides." },
};
const rectangle = (width, length) => [[0, 0], [width, 0], [width, length], [0, length]];
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export class Editor {
  card = null;
  /** It outlasts its camera, which may only have been renamed. `replaces` is the saved shape, if there is one. */
  draft = null;
  #begun = null;
  #earlierPoints = [];
  #isSending = false;
  #onSaved;
  #listed = "";

  constructor(onSaved) {
    this.#onSaved = onSaved;
    new Pointer(byId("stage"), this);
    for (const button of byId("tools").children) button.onclick = () => this.#begin(this.#blank(button.dataset.kind));
    byId("cancel").onclick = () => this.#begin(null);
    byId("delete").onclick = () => confirm(`Delete ${this.draft.replaces.name}?`) && this.#send("delete");
    byId("undo").onclick = () => this.change({ points: this.#earlierPoints.pop() });
    byId("flip").onclick = () => (this.remember(), this.change({ points: [...this.draft.points].reverse() }));
    byId("draft").oninput = () => this.change(this.#fields());
    byId("draft").onsubmit = (event) => (event.preventDefault(), this.#send(this.draft.replaces ? "move" : "add"));
    addEventListener("keydown", ({ key }) => key === "Escape" && this.card && this.giveUp());
    addEventListener("beforeunload", (event) => this.#isUnsaved && event.preventDefault());
  }

  /** Ends the draft, unless it has changes that the user wants to keep. Returns whether it did. */
  giveUp() {
    if (this.#isUnsaved && !confirm(`Discard your changes to ${this.draft.name}?`)) return false;
    this.#begin(null);
    return true;
  }

  /** Show a card's shapes, or none. */
  show(card) {
    if (card !== this.card) {
      if (this.card) this.card.draft = null;
      this.card = card;
      if (card) this.change({});
    }
    const shapes = card?.report.shapes ?? [];
    // The rows are made again only when the shapes change, so that a button is not replaced under a finger.
    const listed = JSON.stringify(shapes.map(({ counts, ...shape }) => shape));
    if (listed !== this.#listed) byId("shapes").replaceChildren(...shapes.map((shape) => this.#row(shape)));
    this.#listed = listed;
    shapes.forEach((shape, index) => {
      const row = byId("shapes").children[index];
      row.querySelector(".figures").replaceWith(figures(shape));
      row.querySelector(".classes").textContent = breakdown(shape);
    });
    byId("totals").hidden = !shapes.length;
    byId("tools").querySelector("[data-kind=movements]").disabled = !this.#endNames.length;
  }

  change(values) {
    const { draft, card } = this;
    if (card) card.draft = draft;
    if (draft) {
      Object.assign(draft, values);
      byId("save").disabled = this.#isSending || draft.points.length < KINDS[draft.kind].least;
      byId("undo").disabled = !this.#earlierPoints.length;
      byId("draft-error").textContent = "";
    }
    card?.paint();
  }

  /** The points are about to change, and Undo will bring these back. */
  remember() {
    this.#earlierPoints.push(this.draft.points);
  }

  /** A shape was clicked while a movement is drafted. */
  pick(shape) {
    if (!shape) return;
    const [from, to] = [byId("draft-from"), byId("draft-to")];
    [from.value, to.value] = from.value && !to.value ? [from.value, shape.name] : [shape.name, ""];
    if (!this.draft.replaces && to.value && byId("draft-name").value === this.#begun.name) byId("draft-name").value = `${from.value} to ${to.value}`;
    this.change(this.#fields());
  }

  get #isUnsaved() {
    return Boolean(this.draft) && !isSame(this.draft, this.#begun);
  }

  get #endNames() {
    return (this.card?.report.shapes ?? []).filter(({ kind }) => ["lines", "zones"].includes(kind)).map(({ name }) => name);
  }

  #row(shape) {
    const edit = element("button", "", "Edit");
    edit.onclick = () => this.giveUp() && this.#begin({ ...shape, replaces: shape });
    return element("li", shape.kind, element("h3", "", shape.name), edit, figures(shape), element("p", "classes"));
  }

  #blank(kind) {
    const { shapes } = this.card.report;
    const ground = kind === "ground" && shapes.find((shape) => shape.kind === kind);
    if (ground) return { ...ground, replaces: ground };
    let number = 1;
    while (shapes.some(({ name }) => name === `${KINDS[kind].word} ${number}`)) number += 1;
    const name = kind === "ground" ? kind : `${KINDS[kind].word} ${number}`;
    return { kind, name, points: [], ends: [], metres: [], alert_after_seconds: null, alert_picture: false };
  }

  #begin(draft) {
    [this.draft, this.#begun, this.#earlierPoints] = [draft, structuredClone(draft), []];
    byId("detail").classList.toggle("drafting", Boolean(draft));
    byId("draft").hidden = !draft;
    byId("tools").hidden = Boolean(draft);
    this.change({});
    if (!draft) return;
    const { kind, name, replaces, ends, metres, alert_after_seconds: alert, alert_picture: hasPicture } = draft;
    byId("draft").className = kind;
    byId("hint").textContent = replaces && kind !== "movements" ? "Drag a point to move it." : KINDS[kind].hint;
    byId("delete").hidden = !replaces;
    // Metres that were written by hand need not be a rectangle's, and are then left as they are.
    const [width, length] = metres[2] ?? ["", ""];
    const hasOwnMetres = metres.length > 0 && !isSame(metres, rectangle(width, length));
    for (const part of byId("draft").querySelectorAll("[data-for]")) {
      part.hidden = !part.dataset.for.split(" ").includes(kind) || (hasOwnMetres && part.dataset.for === "ground");
      for (const field of part.querySelectorAll("input, select")) field.disabled = part.hidden;
    }
    for (const id of ["from", "to"]) byId(`draft-${id}`).replaceChildren(...["", ...this.#endNames].map((one) => new Option(one, one)));
    const values = { name, alert: alert ?? "", from: ends[0] ?? "", to: ends[1] ?? "", width, length };
    for (const [id, value] of Object.entries(values)) byId(`draft-${id}`).value = value;
    byId("draft-picture").checked = hasPicture;
    scrollTo(0, 0);
  }

  /** What the form's fields say of the draft. */
  #fields() {
    const value = (id) => byId(`draft-${id}`).value;
    const fields = { name: value("name") };
    if (this.draft.kind === "movements") fields.ends = [value("from"), value("to")];
    if (!byId("draft-width").disabled) fields.metres = rectangle(Number(value("width")), Number(value("length")));
    if (this.draft.kind !== "zones") return fields;
    const hasAlert = value("alert") !== "";
    return { ...fields, alert_after_seconds: hasAlert ? Number(value("alert")) : null, alert_picture: hasAlert && byId("draft-picture").checked };
  }

  async #send(action) {
    if (this.#isSending) return;
    const { kind, name, points, ends, metres, alert_after_seconds, alert_picture, replaces } = this.draft;
    const own = { zones: { alert_after_seconds, alert_picture }, movements: { ends, old_ends: replaces?.ends }, ground: { metres } }[kind];
    const names = action === "move" ? { name: replaces.name, new_name: name } : { name: replaces?.name ?? name };
    this.#isSending = true;
    this.change({});
    const answer = await post("api/edit", { action, camera: this.card.name, kind, ...names, points, old_points: replaces?.points, ...own }).catch((error) => error);
    this.#isSending = false;
    if (answer instanceof Error) {
      this.change({});
      byId("draft-error").textContent = `Not saved. ${sentence(answer.message)}`;
    } else {
      this.#begin(null);
      this.#onSaved(answer);
    }
  }
}
