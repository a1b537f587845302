// Each pipeline's steps, outcomes and lag, and the switches.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { KINDS, STUCK, age, badge, button, counted, empty, heading, loading, number, stuck, sum, tone, words } from "./parts.js";
import * as repairs from "./repairs.js";
import { pause } from "./switches.js";

let pulse, letters;

export const title = "Overview";
export const tellsAll = true;

export async function load() {
  [pulse, letters] = await Promise.all([get("pulse"), get("letters"), repairs.load()]);
}

export function view({ pipelines }) {
  const waiting = sum(pipelines.map(stuck));
  const summary = waiting
    ? [h("a", { href: "#attention" }, counted(waiting, "event")), ` ${waiting === 1 ? "is" : "are"} waiting for a person.`]
    : "No open event is waiting for a person.";
  const dead = sum(letters?.found?.causes.map(({ count }) => count) ?? []);
  const mention = (count, page, noun, state) => count > 0 && [" ", h("a", { href: `#${page}` }, counted(count, noun)), ` ${count === 1 ? "is" : "are"} ${state}.`];
  const more = [mention(dead, "letters", "dead letter", "listed"), mention(repairs.underWay().length, "repairs", "repair", "under way")];
  return [
    heading(title, [summary, more], button("Pause everything", () => pause(null, pipelines))),
    pipelines.length ? pipelines.map(card) : empty("No pipelines", "This app defines none."),
  ];
}

function card(pipeline) {
  const { name, topics, steps, open, source_lag, lane_lag, behind, under_way, holdups } = pipeline;
  const held = (...kinds) => sum(holdups.filter(({ kind }) => kinds.includes(kind)).map(({ count }) => count));
  const waiting = held("blocked", "outage", "paused", "retrying");
  const fact = (label, count, colour, hint, more) =>
    h(`div.fact.${count ? colour : "zero"}`, { title: hint }, h("dt", label), h("dd", number(count ?? 0), more));
  return h("section.pipeline.card", { key: name, "aria-label": name },
    h("header",
      h("div.name", h("h2", name), h("p", "reads ", h("code", topics.join(", ")))),
      source_lag === null ? h("p.note", "No worker has run it yet.") : h("dl.facts",
        fact("behind", behind.count, waiting ? "warn" : "some",
          `${number(source_lag)} unread in the source, ${number(lane_lag)} in the lane topic, ${number(behind.open)} open`,
          behind.count > 0 && behind.since && h("small", ` by ${age(behind.since)}`)),
        fact("under way", under_way, "some"),
        fact("waiting", waiting, "warn", "For an outage, a pause, another try or an earlier event"),
        held("delayed") > 0 && fact("delayed", held("delayed"), "some"),
        STUCK.map((status) => fact(words(status), open[status], tone(status)))),
      button("Pause", () => pause(name, [pipeline]), { "aria-label": `Pause ${name}` })),
    h("div.columns",
      pulse ? chart(pulse, name) : loading("Reading the audit topic…"),
      h("ol.steps", { "aria-label": "Steps" }, steps.map((each) => step(each, holdups)))));
}

function step({ name, kind, guarantee, tags, paused }, holdups) {
  const down = holdups.some(({ kind, step }) => kind === "outage" && step === name);
  return h("li",
    h("p.line", h("b", name), h("span.kind", KINDS[kind]), tags.map((tag) => h("small", `#${tag}`)), paused && badge("paused"), down && badge("outage")),
    h("p.note", guarantee.split("`").map((text, n) => (n % 2 ? h("code", text) : text))));
}
