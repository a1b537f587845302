// Search for a key or a lane. What is found follows the app, as every page does.

import { get, redraw, refresh } from "./api.js";
import { h } from "./dom.js";
import { counted, date, field, heading, input, loading, problem, submitted } from "./parts.js";
import { laneCard, storyCard } from "./story.js";

let latest = { query: {}, parts: [] };

export const title = "Search";

/** `q` is what a person typed. `key` and `lane` are from links, and are taken as they are. */
export function enter(query) {
  const { q, key, lane, pipeline = "", around = "" } = query;
  // Asked apart, so that a lane need not wait while every open event is searched for a key.
  const asked = q ? [{ of: "lane", text: q }, { of: "key", text: q }]
    : key ? [{ of: "key", text: key, exact: 1 }]
    : lane ? [{ of: "lane", text: lane, exact: 1, around }]
    : [];
  latest = { query, parts: asked.map((each) => ({ asks: { ...each, pipeline }, sent: 0, shown: 0 })) };
}

export const load = () => Promise.all(latest.parts.map(follow));

/** An answer goes to the search that asked for it, and never over a later one. */
async function follow(part) {
  const mine = ++part.sent;
  const result = await get("search", part.asks).then((answer) => ({ answer }), (error) => {
    if (error.status === 400) return { error: error.message };
    throw error;
  });
  if (mine < part.shown) return;
  const first = !part.shown;
  Object.assign(part, { shown: mine, result });
  if (first) redraw();
}

export function view({ pipelines }) {
  const { query, parts } = latest;
  const onsubmit = submitted((fields) => {
    const hash = `#search?${new URLSearchParams(fields)}`;
    if (hash !== location.hash) history.pushState(null, "", hash);
    enter(fields);
    redraw();
    refresh();
  });
  const options = pipelines.map(({ name }) => h("option", { value: name, selected: name === query.pipeline && Boolean(query.q) }, name));
  return [
    heading(title, "What happened to an order, or to one event."),
    h("form.ask.search.card", { onsubmit, role: "search" },
      field("Key or lane", input("q", { required: true, value: query.q ?? query.key ?? query.lane, spellcheck: "false", enterkeyhint: "search", placeholder: '4001, or ["ann","signup"]' })),
      field("Pipeline", h("select", { name: "pipeline" }, h("option", { value: "" }, "All pipelines"), options)),
      h("button.primary", "Search")),
    parts.length > 0 && results(parts),
  ];
}

function results(parts) {
  const error = parts.find(({ result }) => result?.error)?.result.error;
  if (error) return problem(error);
  const answered = parts.filter(({ result }) => result).map(({ asks, result }) => ({ of: asks.of, ...result.answer }));
  const cards = answered.flatMap(({ lanes, stories }) => [...lanes.map(laneCard), ...stories.map(storyCard)]);
  const behind = Math.max(0, ...answered.map((each) => each.behind));
  const done = answered.length === parts.length;
  return [
    behind > 0 && h("p.catching.info", { role: "status" }, h("b", "The index is catching up. "), `About ${counted(behind, "audit record")} cannot be searched yet, so more may appear.`),
    cards,
    !done && (cards.length ? h("p.note", { role: "status" }, "Still searching…") : loading("Searching…")),
    done && (cards.length ? h("p.note", reach(answered)) : miss(answered, behind)),
  ];
}

function miss(answered, behind) {
  const searched = answered.filter(({ pipelines }) => pipelines.length).map(({ of, tried, pipelines }) =>
    h("li", `As a ${of} in ${pipelines.join(", ")}: `, tried.map((name, index) => [index > 0 && " or ", h("code", name)])));
  return h("section.miss.card",
    h("h2", behind ? "Nothing found so far" : "Nothing found"),
    h("p", "No open event and no audit record has it. It was searched for:"),
    h("ul", searched),
    answered.flatMap(({ hints }) => hints).map((hint) => h("p.caution.warn", hint)),
    h("p", reach(answered), " An event that no worker has read yet is not found."));
}

function reach(answered) {
  const [since, lanes] = ["since", "lanes_since"].map((name) => Math.max(...answered.map((each) => each[name] ?? 0)));
  return [
    since ? `The audit goes back to ${date(since)}.` : "The audit is empty.",
    lanes > 0 && ` Its records up to ${date(lanes)} have no lane, so find those events by their keys.`,
  ];
}
