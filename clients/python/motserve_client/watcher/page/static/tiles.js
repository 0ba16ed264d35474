// A day's figures: a tile for each line and zone, and one for each camera's movements.

import { classes, figure, total } from "./counts.js";
import { duration, element, number } from "./dom.js";

/** Less than this is the moment that a frame takes to be tracked and saved. */
const NOTICED_SECONDS = 15;
const AXIS_LABELS = 5;

export function tilesOf(camera, report) {
  const groups = new Map();
  for (const one of camera.counted) {
    const key = one.kind === "movement" ? one.kind : `${one.kind} ${one.name}`;
    groups.set(key, [...(groups.get(key) ?? []), one]);
  }
  if (!groups.size) {
    const link = Object.assign(element("a", "", "Draw a line or a zone"), { href: `#${new URLSearchParams({ camera: camera.name })}` });
    return [element("article", "panel tile", element("h3", "", camera.name), element("p", "note", "Nothing is counted here yet."), link)];
  }
  return [...groups.values()].map((group) => {
    const [{ kind, name }] = group;
    const title = element("h3", "", kind === "movement" ? "Movements" : name, element("small", "", [camera.name, camera.recorded].filter(Boolean).join(" · ")));
    const parts = { line, zone, movement }[kind](group, report?.shapes.find((shape) => shape.kind === `${kind}s` && shape.name === name));
    const merged = (field, merge) => camera.times.map((_, at) => merge(group.map((one) => one[field][at])));
    const series = kind === "line" ? group : [{ bars: merged("bars", total) }];
    const [blind, overloaded] = ["blind_seconds", "overloaded_seconds"].map((field) => merged(field, (all) => Math.max(...all)));
    return element("article", `panel tile ${kind}s`, title, ...parts, chart(camera, series, blind, overloaded), gaps(blind, overloaded));
  });
}

function line(ways) {
  const figures = ways.map(({ counts, direction }, at) => figure(counts, direction, `way-${at}`));
  const [inward, outward] = ["in", "out"].map((name) => ways.find(({ direction }) => direction.toLowerCase() === name));
  if (inward && outward) figures.push(figure(inward.counts - outward.counts, "in − out"));
  const notes = ways.filter(({ counts }) => counts).map((way) => element("p", "note", `${way.direction}: ${details(way)}`));
  return [element("div", "figures", ...figures), ...notes];
}

function zone([visits], shape) {
  const figures = [figure(visits.counts, "visits", "way-0")];
  if (shape) figures.push(figure(total(shape.counts.occupancy), "inside now"));
  if (visits.mean_dwell_seconds !== null) figures.push(figure(duration(visits.mean_dwell_seconds), "mean stay"));
  const alerts = visits.alerts ? ` · ${number(visits.alerts)} ${visits.alerts === 1 ? "alert" : "alerts"}` : "";
  return [element("div", "figures", ...figures), element("p", "note", details(visits) + alerts)];
}

function movement(movements) {
  const rows = movements.map((one) => element("li", "", element("span", "", one.name, element("p", "note", details(one))), element("b", "", number(one.counts))));
  return [element("ul", "", ...rows)];
}

/** Such as "car 12 · bus 1 · mean 48 km/h · 85th percentile 55". */
function details({ classes: byClass, mean_speed_kmh: mean, p85_speed_kmh: p85 }) {
  const speeds = mean === null ? [] : [`mean ${mean.toFixed(0)} km/h`, `85th percentile ${p85.toFixed(0)}`];
  return [...classes([byClass]), ...speeds].join(" · ");
}

function chart({ times, seconds }, series, blind, overloaded) {
  const most = Math.max(1, ...series.flatMap(({ bars }) => bars));
  const labelStep = Math.ceil((times.length - 1) / (AXIS_LABELS - 1)) || 1;
  const columns = times.map((time, at) => {
    const bars = series.map(({ bars }, way) => sized(element("i", `way-${way}`), bars[at] / most));
    const column = element("div", "", ...bars);
    const counts = series.map(({ bars, direction }) => `${number(bars[at])} ${direction ?? ""}`.trim()).join(", ");
    const isBlind = blind[at] >= Math.min(NOTICED_SECONDS, seconds[at] / 2) && blind[at] > 0;
    if (isBlind) column.prepend(sized(element("u", ""), blind[at] / seconds[at]));
    if (at % labelStep === 0 && at + labelStep / 2 < times.length) column.append(element("span", "", time));
    const doubts = [isBlind && `not watched for ${duration(blind[at])}`, overloaded[at] >= NOTICED_SECONDS && `overloaded for ${duration(overloaded[at])}`];
    column.title = seconds[at] ? [`${time}: ${counts}`, ...doubts.filter(Boolean)].join("; ") : time;
    return column;
  });
  const made = element("div", "chart", ...columns);
  made.dataset.most = number(most);
  return Object.assign(made, { role: "img", ariaLabel: columns.map(({ title }) => title).join("; ") });
}

function sized(bar, share) {
  bar.style.height = `${(100 * share).toFixed(1)}%`;
  return bar;
}

function gaps(blind, overloaded) {
  const causes = [["Not watched", total(blind), "blind"], ["Overloaded", total(overloaded), ""]];
  const noticed = causes.filter(([, seconds]) => seconds >= NOTICED_SECONDS);
  return element("p", "note gaps", ...noticed.map(([cause, seconds, style]) => element("span", style, `${cause} for ${duration(seconds)}`)));
}
