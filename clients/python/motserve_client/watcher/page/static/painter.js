// Drawing on a camera's picture. Points are shares of its width and height, and sizes are in CSS pixels.

const INK = "#0e1217";
const accent = (kind) => getComputedStyle(document.documentElement).getPropertyValue(`--${kind}`);

export class Painter {
  constructor(canvas, aspect) {
    this.width = canvas.clientWidth;
    this.height = this.width / aspect;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    this.context = Object.assign(canvas.getContext("2d"), { lineJoin: "round", lineCap: "round", textBaseline: "middle" });
    this.context.font = "600 12px system-ui, sans-serif";
    this.context.scale(devicePixelRatio, devicePixelRatio);
  }

  picture(image) {
    this.context.drawImage(image, 0, 0, this.width, this.height);
  }

  track({ id, class_name, box: [left, top, right, bottom], colour, missed }, trail) {
    this.#stroke(trail, `${colour}b0`, 2.5);
    this.#stroke([[left, top], [right, top], [right, bottom], [left, bottom]], colour, missed ? 1 : 2, true);
    const [x, y] = this.#pixels([left, top]);
    this.#label(this.width > 560 ? `${id} ${class_name}` : String(id), x - 1, y - 18, colour);
  }

  shape({ kind, name, points, directions }, hasHandles = false) {
    if (!points.length) return;
    const { context } = this;
    const colour = accent(kind);
    this.#stroke(points, `${INK}70`, 5, kind !== "lines");
    this.#stroke(points, colour, 2.5, kind !== "lines");
    context.fillStyle = kind === "masks" ? `${INK}a0` : `${colour}30`;
    if (kind !== "lines") context.fill();
    else if (points.length > 1) this.#arrow(points[0], points[1], directions?.[0] ?? "in", colour);
    const [x, y] = this.#pixels(points.reduce((highest, point) => (point[1] < highest[1] ? point : highest)));
    this.#label(name, x + 6, y - 24, colour);
    for (const point of hasHandles ? points : []) {
      context.beginPath();
      context.arc(...this.#pixels(point), 7, 0, 2 * Math.PI);
      Object.assign(context, { fillStyle: "white", strokeStyle: INK, lineWidth: 2 });
      context.fill();
      context.stroke();
    }
    if (kind === "ground" && hasHandles) points.map((point) => this.#pixels(point)).forEach(([x, y], at) => this.#label(String(at + 1), x + 10, y + 4, colour));
  }

  /** From the middle of one shape to the middle of the other. */
  movement(ends) {
    const middles = ends.map(({ points }) => [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length));
    this.#stroke(middles, accent("movements"), 4);
    middles.map((middle) => this.#pixels(middle)).forEach(([x, y], at) => this.#label(at ? "to" : "from", x - 14, y - 9, accent("movements")));
  }

  /** Points the way of a line's first direction: to the right of someone who walks along it. */
  #arrow(start, end, text, colour) {
    const { context } = this;
    const [[x0, y0], [x1, y1]] = [this.#pixels(start), this.#pixels(end)];
    const [x, y, angle] = [(x0 + x1) / 2, (y0 + y1) / 2, Math.atan2(y1 - y0, x1 - x0) + Math.PI / 2];
    const at = (distance, turn = 0) => [x + distance * Math.cos(angle + turn), y + distance * Math.sin(angle + turn)];
    context.beginPath();
    for (const corner of [at(9, Math.PI / 2), at(14), at(9, -Math.PI / 2)]) context.lineTo(...corner);
    context.fillStyle = colour;
    context.fill();
    const width = context.measureText(text).width + 10;
    const [middleX, middleY] = at(26 + Math.abs(Math.cos(angle)) * (width / 2 - 9));
    this.#label(text, middleX - width / 2, middleY - 9, colour);
  }

  #pixels([x, y]) {
    return [x * this.width, y * this.height];
  }

  #stroke(points, strokeStyle, lineWidth, isClosed = false) {
    const context = Object.assign(this.context, { strokeStyle, lineWidth });
    context.beginPath();
    for (const point of points) context.lineTo(...this.#pixels(point));
    if (isClosed) context.closePath();
    context.stroke();
  }

  #label(text, left, top, colour) {
    const { context } = this;
    const width = context.measureText(text).width + 10;
    const [x, y] = [Math.max(0, Math.min(left, this.width - width)), Math.max(0, Math.min(top, this.height - 18))];
    context.beginPath();
    context.roundRect(x, y, width, 18, 4);
    context.fillStyle = colour;
    context.fill();
    context.fillStyle = INK;
    context.fillText(text, x + 5, y + 10);
  }
}
