// A shape's counts, as the cards and the list show them.

import { element } from "./dom.js";

const total = (byClass) => Object.values(byClass).reduce((sum, value) => sum + value, 0);
const figure = (value, label) => element("span", "figure", element("b", "", value.toLocaleString()), ` ${label}`);

export function figures(shape) {
  const { counts } = shape;
  let parts = [];
  if (shape.kind === "lines") parts = shape.directions.map((direction) => figure(total(counts[direction]), direction));
  if (shape.kind === "zones") parts = [figure(total(counts.occupancy), "now"), figure(total(counts.visits), "visits")];
  return element("span", "figures", ...parts);
}

/** Such as "person 12 · car 3 · mean stay 4.1 s". */
export function breakdown(shape) {
  if (shape.kind === "masks") return "Hides the objects that stand in it";
  const { counts } = shape;
  const byClass = new Map();
  for (const part of shape.kind === "lines" ? Object.values(counts) : [counts.visits]) {
    for (const [name, count] of Object.entries(part)) if (count) byClass.set(name, (byClass.get(name) ?? 0) + count);
  }
  const parts = [...byClass].map(([name, count]) => `${name} ${count.toLocaleString()}`);
  const ended = shape.kind === "zones" ? total(counts.visits) - total(counts.occupancy) : 0;
  if (ended > 0) parts.push(`mean stay ${(total(counts.dwell_seconds) / ended).toFixed(1)} s`);
  return parts.join(" · ");
}
