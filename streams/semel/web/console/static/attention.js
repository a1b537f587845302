// The events that wait for a person, by step and error.

import { get, redraw } from "./api.js";
import { decisions } from "./decide.js";
import { h } from "./dom.js";
import { age, badge, button, counted, empty, heading, input, loading, number, partOf, storyLink, sum, tone, words } from "./parts.js";

const FIRST_ROWS = 5;
const PAGE = 50;
const rows = new Map(); // by group: how many are drawn
const ticked = new Map(); // by group: the events that are ticked, by key, as they were then
let waiting;
let filter = "";
let mostGroups = PAGE;

export const title = "Needs attention";

export async function load() {
  waiting = await get("attention");
}

export function view() {
  if (!waiting) return [heading(title), loading()];
  const groups = waiting.groups.map(filtered).filter(({ events }) => events.length);
  const total = sum(groups.map(({ events }) => events.length));
  const oninput = ({ target }) => {
    filter = target.value;
    redraw();
  };
  const more = () => {
    mostGroups += PAGE;
    redraw();
  };
  return [
    heading(title, `${counted(total, "event")} in ${counted(groups.length, "group")}, by step and error.`,
      input("filter", { type: "search", value: filter, oninput, placeholder: "Filter by key, step or error", "aria-label": "Filter" })),
    waiting.omitted > 0 && h("p.note", `${counted(waiting.omitted, "newer event")} will be listed as these are settled.`),
    groups.slice(0, mostGroups).map(card),
    groups.length > mostGroups && button("Show more groups", more),
    !total && (filter ? empty("Nothing fits the filter", "Clear it to see every event.") : empty("All clear", "No event is failed, in doubt or held.")),
  ];
}

function filtered(group) {
  const fits = (text) => text.toLowerCase().includes(filter.trim().toLowerCase());
  if (fits(`${group.pipeline} ${words(group.status)} ${group.step} ${group.error} ${group.rerun ?? ""}`)) return group;
  return { ...group, events: group.events.filter(([key]) => fits(key)) };
}

function card(group) {
  const { pipeline, status, step, error, rerun, events } = group;
  const id = JSON.stringify([pipeline, status, step, error, rerun]);
  const ticks = ticked.get(id) ?? new Map();
  const chosen = events.flatMap(([key]) => (ticks.has(key) ? [ticks.get(key)] : []));
  const drawn = rows.get(id) ?? FIRST_ROWS;
  const whole = events.length === 1 ? "1 event" : `all ${number(events.length)}`;
  // It goes by the ticks, so that a group whose ticked events have gone does not fall back to all the others.
  const scope = ticks.size ? `${number(chosen.length)} selected` : whole;
  const clear = () => {
    ticked.delete(id);
    redraw();
  };
  const tick = (event) => ({ target }) => {
    if (target.checked) ticks.set(event[0], event);
    else ticks.delete(event[0]);
    ticked.set(id, ticks);
    redraw();
  };
  const more = () => {
    rows.set(id, drawn + PAGE);
    redraw();
  };
  const row = (event) => {
    const [key, , since] = event;
    return h("li", { key },
      h("input", { type: "checkbox", checked: ticks.has(key), onchange: tick(event), "aria-label": `Select ${key}` }),
      storyLink(pipeline, key),
      h("small", `for ${age(since)}`),
      h("div.actions.small", decisions(group, [event], key)));
  };
  return h(`section.group.card.${tone(status)}`, { key: id, "aria-label": `${words(status)} at ${step} in ${pipeline}` },
    h("header",
      h("div.name", h("h2.line", badge(status), `${pipeline} › ${step}`), h("p.error", error), rerun && h("p", partOf(rerun))),
      h("div.actions",
        h("span.scope", scope),
        ticks.size > 0 && button("Clear", clear, { key: "clear" }),
        (!ticks.size || chosen.length > 0) && decisions(group, ticks.size ? chosen : events, scope, clear))),
    h("ul.rows", events.slice(0, drawn).map(row)),
    events.length > drawn && h("footer.small", button("Show more", more), h("small", `${number(drawn)} of ${number(events.length)} shown`)));
}
