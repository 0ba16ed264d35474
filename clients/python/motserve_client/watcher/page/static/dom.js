// Building the page. Names come from users, so text only ever goes in as text.

export const byId = (id) => document.getElementById(id);
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** The watcher's JSON answer, or null if it has none. Throws its refusal. */
export async function ask(path, options = {}) {
  // Without any user and password of the address bar, which fetch would refuse.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(15000), ...options });
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}
