// Building the page. Names come from users, so text only ever goes in as text.

export const byId = (id) => document.getElementById(id);
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export const sentence = (text) => text[0].toUpperCase() + text.slice(1);

/** Such as "14:03:22", with the date unless it is today's. Both are Unix times of the watcher's clock. */
export function moment(time, now) {
  const [then, today] = [new Date(1000 * time), new Date(1000 * now)];
  return then.toDateString() === today.toDateString() ? then.toLocaleTimeString() : then.toLocaleString();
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
  // Without any user and password of the address bar, which fetch would refuse.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(15000), ...options });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.status === 204 ? null : response.json();
}
