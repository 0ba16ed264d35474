// Drawing a draft with a mouse or a finger. Points are shares of the picture's width and height.

const GRAB_PIXELS = 18;
const SNAP_SHARE = 0.015; // A point this near the border is meant to be on it.
const MOST_POINTS = { lines: 2, ground: 4 };

export class Pointer {
  #editor;
  #dragged = null;
  #pressed = null;

  constructor(stage, editor) {
    this.#editor = editor;
    stage.onpointerdown = (event) => editor.draft && event.target === editor.card?.canvas && this.#press(event);
    stage.onpointermove = (event) => editor.draft && this.#pressed && this.#drag(event);
    stage.onpointerup = () => (editor.draft && this.#pressed && this.#release(), (this.#pressed = null));
    stage.onpointercancel = () => (this.#pressed = null);
  }

  #press(event) {
    const point = (this.#pressed = this.#pointAt(event));
    const grabbed = this.#editor.draft.points.findIndex((other) => this.#isNear(point, other));
    this.#dragged = grabbed < 0 ? null : grabbed;
    if (grabbed >= 0) this.#editor.remember();
    event.target.setPointerCapture(event.pointerId);
  }

  #drag(event) {
    const { kind, points } = this.#editor.draft;
    const point = this.#pointAt(event);
    if (this.#dragged !== null) return this.#editor.change({ points: Object.assign([...points], { [this.#dragged]: point }) });
    if (this.#isNear(point, this.#pressed)) return;
    if (kind === "lines" && !points.length) {
      this.#editor.remember();
      this.#editor.change({ points: [this.#pressed, point] });
      this.#dragged = 1;
    } else this.#pressed = null; // A swipe is no corner.
  }

  #release() {
    const { kind, points, replaces } = this.#editor.draft;
    if (this.#dragged !== null) return;
    if (kind === "movements") return this.#editor.pick(this.#shapeAt(this.#pressed));
    if (replaces || points.length >= (MOST_POINTS[kind] ?? Infinity)) return;
    this.#editor.remember();
    this.#editor.change({ points: [...points, this.#pressed] });
  }

  /** A line that passes near the point, or else a zone that holds it. */
  #shapeAt(point) {
    const context = Object.assign(document.createElement("canvas").getContext("2d"), { lineWidth: 2 * GRAB_PIXELS, lineCap: "round" });
    return this.#editor.card.report.shapes.find(({ kind, points }) => {
      const path = new Path2D();
      for (const corner of points) path.lineTo(...this.#pixels(corner));
      if (kind === "lines") return context.isPointInStroke(path, ...this.#pixels(point));
      return kind === "zones" && context.isPointInPath(path, ...this.#pixels(point));
    });
  }

  #pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.#editor.card.canvas.getBoundingClientRect();
    const snap = (share) => (share < SNAP_SHARE ? 0 : share > 1 - SNAP_SHARE ? 1 : share);
    return [snap((clientX - left) / width), snap((clientY - top) / height)];
  }

  #pixels([x, y]) {
    const { clientWidth, clientHeight } = this.#editor.card.canvas;
    return [x * clientWidth, y * clientHeight];
  }

  #isNear(one, other) {
    const [[x0, y0], [x1, y1]] = [this.#pixels(one), this.#pixels(other)];
    return Math.hypot(x1 - x0, y1 - y0) < GRAB_PIXELS;
  }
}
