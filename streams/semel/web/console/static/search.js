// One event's story. It reads the whole audit topic, so it is fetched when asked for and not on a timer.

import { get, redraw } from "./api.js";
import { decisions } from "./decide.js";
import { h } from "./dom.js";
import { age, badge, counted, empty, field, heading, input, loading, partOf, pipelineField, problem, submitted, tone } from "./parts.js";

let latest = {};

export const title = "Search";

export async function enter(query) {
  const search = (latest = { query });
  if (!query.key) return;
  redraw();
  try {
    search.story = await get("story", query);
  } catch (error) {
    search.error = error.message;
  }
  redraw();
}

export function view(app) {
  const { query, story, error } = latest;
  const onsubmit = submitted((fields) => {
    history.pushState(null, "", `#search?${new URLSearchParams(fields)}`);
    enter(fields);
  });
  return [
    heading(title, "Every delivery, attempt, heartbeat and decision of one key."),
    h("form.ask.card", { onsubmit, role: "search" },
      pipelineField(app, query.pipeline),
      field("Key", input("key", { required: true, value: query.key, spellcheck: "false", placeholder: 'order-1042, or ["ann","signup"]' })),
      h("button.primary", "Search")),
    query.key && (error ? problem(error) : story ? told(story) : loading("Reading the audit topic…")),
  ];
}

function told({ pipeline, key, records, omitted, event }) {
  if (!records.length && !event) return empty("No trace of this key", `${pipeline} has no open event and no audit record for it.`);
  const fact = (label, text) => text && [h("h3", label), h("pre", text)];
  const settle = event && decisions({ pipeline, ...event }, [[key, event.revision]], key, () => enter(latest.query));
  return h("section.story.card",
    h("header",
      h("div.name", h("h2.key", key), h("p", event ? [badge(event.status), ` for ${age(event.since)}`, event.step && ` at ${event.step}`, event.rerun && [". ", partOf(event.rerun)]] : "It is not open.")),
      h("div.actions", settle)),
    h("div.columns",
      h("ol.timeline", { "aria-label": "Timeline" }, omitted > 0 && h("li.plain", `${counted(omitted, "earlier record")} left out`), records.map(moment)),
      event && h("div.content",
        fact("Error", event.error),
        fact("May have had its effect", event.claimed.join(", ")),
        fact("Steps passed, with their results", event.results),
        fact("Kafka key", event.kafka_key),
        fact("Why bytes are shown", event.unreadable),
        fact(event.cut ? "The start of the event" : "Event", event.tombstone ? "A tombstone: the record has no value." : event.value))));
}

function moment({ at, outcome, step, attempt, source, action, verdict, error, reason, by, rerun }) {
  const when = new Date(at);
  const said = [action, verdict, error, reason, by && `by ${by}`].filter(Boolean).join(" · ");
  return h(`li.${tone(outcome)}`,
    h("p.line", badge(outcome), step && h("b", step), attempt && h("span", `attempt ${attempt}`),
      rerun && h("small", rerun),
      source && h("small", `${source.topic}/${source.partition}@${source.offset}`),
      h("time", { datetime: at, title: at }, when.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" }))),
    said !== "" && h("p.error", said));
}
