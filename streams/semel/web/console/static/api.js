// Requests to the console's own server.

export const get = (path, query = {}) => ask(`${path}?${new URLSearchParams(query)}`);

export const post = (path, body, headers = {}) =>
  ask(path, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers } });

/** Draw the page again from what is known; `refresh` asks the server first. */
export const redraw = () => dispatchEvent(new Event("redraw"));
export const refresh = () => dispatchEvent(new Event("refresh"));

async function ask(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  if (response?.ok) return response.json();
  const answer = await response?.json().catch(() => null);
  const why = answer?.error ?? (response ? `the console answered ${response.status}.` : "is the console still running?");
  throw Object.assign(new Error(why[0].toUpperCase() + why.slice(1)), { status: response?.status ?? 0 });
}
