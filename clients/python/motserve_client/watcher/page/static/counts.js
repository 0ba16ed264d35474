// Counts, as the tiles and the editor's list show them.

import { duration, element, number } from "./dom.js";

export const total = (values) => Object.values(values).reduce((sum, value) => sum + value, 0);
export const figure = (value, label, className = "") =>
  element("span", `figure ${className}`, element("b", "", typeof value === "number" ? number(value) : value), " ", element("span", "", label));

/** Such as ["person 12", "car 3"], the most first. */
export function classes(parts) {
  const byClass = new Map();
  for (const [name, count] of parts.flatMap(Object.entries)) if (count) byClass.set(name, (byClass.get(name) ?? 0) + count);
  return [...byClass].sort(([, one], [, other]) => other - one).map(([name, count]) => `${name} ${number(count)}`);
}

export function figures({ kind, counts, directions }) {
  let parts = [];
  if (kind === "lines") parts = directions.map((direction) => figure(total(counts[direction]), direction));
  if (kind === "zones") parts = [figure(total(counts.visits), "visits"), figure(total(counts.occupancy), "inside now")];
  if (kind === "movements") parts = [figure(total(counts.movements), "movements")];
  return element("span", "figures", ...parts);
}

/** Such as "person 12 · car 3 · mean stay 4.1 s". */
export function breakdown({ kind, counts, ends, alert_after_seconds: alert }) {
  if (kind === "masks") return "Hides the objects that stand in it";
  if (kind === "ground") return "Gives the events their speeds";
  if (kind === "lines") return classes(Object.values(counts)).join(" · ");
  if (kind === "movements") return [ends.join(" → "), ...classes([counts.movements])].join(" · ");
  const parts = classes([counts.visits]);
  const ended = total(counts.visits) - total(counts.occupancy);
  if (ended > 0) parts.push(`mean stay ${duration(total(counts.dwell_seconds) / ended)}`);
  if (alert !== null) parts.push(`alert after ${duration(alert)}`);
  return parts.join(" · ");
}
