// Building the page. Names come from users, so text only ever goes in as text.

export const byId = (id) => document.getElementById(id);
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const number = new Intl.NumberFormat().format;

/** Such as "4.1 s", "12 min" or "2 h 10 min". */
export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
}

/** The site's time zone, once the watcher has said. */
export const clock = {};

/** Such as "14:03:22", with the date unless it is today's. Both are Unix times of the watcher's clock. */
export function moment(time, now) {
  const [then, today] = [new Date(1000 * time), new Date(1000 * now)];
  const isToday = then.toLocaleDateString(undefined, clock) === today.toLocaleDateString(undefined, clock);
  return isToday ? then.toLocaleTimeString(undefined, clock) : then.toLocaleString(undefined, clock);
}

/** Leaves rows alone that say the same, so that a button is not replaced under a finger. */
export function showRows(list, rows) {
  rows.forEach((row, at) => {
    const old = list.children[at];
    if (!old) list.append(row);
    else if (!old.isEqualNode(row)) old.replaceWith(row);
  });
  while (list.children.length > rows.length) list.lastChild.remove();
}

export const post = (path, body = {}) =>
  ask(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** The watcher's JSON answer, or null if it has none. Throws its refusal. */
export async function ask(path, options = {}) {
  const response = await fetchOk(path, { signal: AbortSignal.timeout(15000), ...options });
  return response.status === 204 ? null : response.json();
}

export async function fetchOk(path, options = {}) {
  // Without any user and password of the address bar, which fetch would refuse.
  const response = await fetch(new URL(path, location.origin + location.pathname), options).catch(() => {
    throw new Error("The watcher does not answer. Try again when it is back.");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}
