// One event's story, and a lane's events.

import { h } from "./dom.js";
import { badge, counted, date, laneHref, number, storyLink, tone } from "./parts.js";
import { actions, standing, state } from "./standing.js";

const when = (at) => h("time", { datetime: new Date(at * 1000).toISOString() }, date(at));

export function laneCard(lane) {
  const { pipeline, name, members, earlier, later, open } = lane;
  const count = counted(members.length, "event");
  const page = (text, { key }) => h("a.more", { href: laneHref(pipeline, name, { around: key }), key: text }, text);
  return h("section.lane.card", { key: `${pipeline} ${name}`, "aria-label": `Lane ${name} of ${pipeline}` },
    h("header",
      h("div.name", h("p.kicker", `Lane in ${pipeline}`), h("h2.key", name)),
      h("p.tally", earlier || later ? `${count} shown. ${number(open)} open in all` : `${count}, ${open ? number(open) : "none"} open`)),
    earlier && page("Earlier events", members[0]),
    rows(lane),
    later && page("Later events", members.at(-1)));
}

export function storyCard(story) {
  const { pipeline, key, hashed, records, omitted, event, lane } = story;
  return h("section.story.card", { key: `${pipeline} ${key}` },
    h("header",
      h("div.name",
        h("p.kicker", `Event in ${pipeline}`),
        h("h2.key", key, hashed && h("small", " (its hash)")),
        h("p.stands", stands(pipeline, story), !event && story.ended && [" on ", when(story.ended)])),
      h("div.actions", event && actions(pipeline, event))),
    h("div.columns",
      h("ol.timeline", { "aria-label": "Timeline" },
        omitted > 0 && h("li.plain", `${counted(omitted, "earlier record")} left out`),
        records.length ? records.map(moment) : h("li.plain", h("p.note", "The audit has no record of it so far."))),
      h("div.content", event && standing(pipeline, event), content(story))),
    lane && h("div.neighbours",
      h("p", h("a", { href: laneHref(pipeline, lane.name, (lane.earlier || lane.later) && { around: key }) }, "All of lane ", h("span.key", lane.name))),
      lane.members.length > 0 && rows(lane, key)));
}

function content({ content, gone, doubt }) {
  const fact = (label, text) => text && [h("h3", { key: label }, label), h("pre", { key: label }, text)];
  if (!content) return [h("h3", "Event"), h("p.gone", `Its content is not shown: ${gone}.`)];
  return [
    fact("Steps done or left out, with their results", content.results),
    fact("Kafka key", content.kafka_key),
    fact("Why bytes are shown", content.unreadable),
    doubt && h("p.caution.warn", `This may be another copy. ${doubt}.`),
    fact(content.cut ? "The start of the event" : "Event", content.tombstone ? "A tombstone: the record has no value." : indented(content.value)),
  ];
}

/** JSON with a line for each member. Its tokens stay as they are, since parsing would round long numbers. */
function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = (change) => `\n${"  ".repeat(Math.min((depth += change), 12))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) =>
    token === "{" || token === "[" ? token + line(1)
    : token === "}" || token === "]" ? line(-1) + token
    : token === "," ? token + line(0)
    : token === ":" ? ": "
    : token.trim());
}

const stands = (pipeline, { outcome, erased, event }) =>
  [outcome && badge(outcome), erased && outcome !== "erased" && [" ", badge("erased")], event && [" ", state(pipeline, event)]];

function rows({ pipeline, members }, current) {
  return h("ol.members", { "aria-label": "Events in order" }, members.map((member) => {
    const { key, hashed, ended, remarks, source, event } = member;
    return h("li.member", { key, "aria-current": key === current && "true" },
      h("p.which", key === current ? h("b.key", key) : storyLink(pipeline, key), hashed && h("small", "its hash")),
      h("div.how",
        h("p", stands(pipeline, member), remarks.length > 0 && h("small", ` ${remarks.join(" · ")}`)),
        event?.error && h("p.error", event.error)),
      h("p.where", (event || ended) && when(event?.since ?? ended), source && h("small", source)));
  }));
}

function moment({ at, outcome, step, attempt, source, action, verdict, error, reason, by, rerun }) {
  const said = [action, verdict, error, reason, by && `by ${by}`].filter(Boolean).join(" · ");
  return h(`li.${tone(outcome)}`,
    h("p.line", badge(outcome), step && h("b", step), attempt && h("span", `attempt ${attempt}`),
      rerun && h("small", rerun),
      source && h("small", `${source.topic}/${source.partition}@${source.offset}`),
      h("time", { datetime: at, title: at }, date(Date.parse(at) / 1000))),
    said !== "" && h("p.error", said));
}
