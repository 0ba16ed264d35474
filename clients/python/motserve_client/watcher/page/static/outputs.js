// One output: the events that wait for it, those that it refused, and those that were lost.

import { element, moment, post } from "./dom.js";

export const events = (count, one = "is", many = "are") => (count === 1 ? `1 event ${one}` : `${count.toLocaleString()} events ${many}`);

export function outputRow({ name, state, waiting, set_aside, refusals, discarded, discarded_at }, now, onChanged) {
  const notes = [];
  if (state !== "working") notes.push(state === "failing" ? "Failing" : "No longer in the site's file");
  if (waiting) notes.push(`${events(waiting)} waiting`);
  if (discarded) notes.push(`${events(discarded, "was", "were")} discarded for lack of room, the last at ${moment(discarded_at, now)}`);
  if (set_aside) notes.push(`${events(set_aside, "was", "were")} refused and set aside`);
  const isTroubled = state !== "working" || discarded || set_aside;
  const row = element("li", isTroubled ? "troubled" : "", element("b", "", name), notes.join(" · ") || "Up to date");
  if (set_aside) {
    const query = new URLSearchParams({ output: name });
    const link = Object.assign(element("a", "", "Download"), { href: `api/set-aside?${query}`, download: `set-aside-${name}.jsonl` });
    const again = element("button", "", "Send again");
    again.onclick = () => post(`api/send-again?${query}`).then(onChanged, (error) => alert(error.message));
    row.append(link, again, ...refusals.map(({ json, reason, time }) => element("p", "", `${moment(time, now)}: ${reason}: ${json}`)));
  }
  return row;
}
