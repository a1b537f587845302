// Each pipeline's steps, outcomes and lag, and the switches.

import { get, post } from "./api.js";
import { chart } from "./chart.js";
import { confirm } from "./dialog.js";
import { h } from "./dom.js";
import { KINDS, STUCK, age, badge, button, counted, empty, field, heading, input, loading, number, stuck, sum, tone, words } from "./parts.js";
import * as repairs from "./repairs.js";

let pulse, letters;

export const title = "Overview";

export async function load() {
  [pulse, letters] = await Promise.all([get("pulse"), get("letters"), repairs.load()]);
}

export function view({ pipelines, pauses }) {
  const waiting = sum(pipelines.map(stuck));
  const summary = waiting
    ? [h("a", { href: "#attention" }, counted(waiting, "event")), ` ${waiting === 1 ? "is" : "are"} waiting for a person.`]
    : "No open event is waiting for a person.";
  const dead = sum(letters?.found?.causes.map(({ count }) => count) ?? []);
  const mention = (count, page, noun, state) => count > 0 && [" ", h("a", { href: `#${page}` }, counted(count, noun)), ` ${count === 1 ? "is" : "are"} ${state}.`];
  const more = [mention(dead, "letters", "dead letter", "listed"), mention(repairs.underWay().length, "repairs", "repair", "under way")];
  return [
    heading(title, [summary, more], button("Pause everything", () => pause(null, pipelines))),
    pauses.map(paused),
    pipelines.length ? pipelines.map(card) : empty("No pipelines", "This app defines none."),
  ];
}

function card(pipeline) {
  const { name, topics, steps, open, source_lag, lane_lag } = pipeline;
  const fact = (label, count, colour, hint) =>
    h(`div.fact.${count ? colour : "zero"}`, { title: hint }, h("dt", label), h("dd", number(count ?? 0)));
  return h("section.pipeline.card", { key: name, "aria-label": name },
    h("header",
      h("div.name", h("h2", name), h("p", "reads ", h("code", topics.join(", ")))),
      source_lag === null ? h("p.note", "No worker has run it yet.") : h("dl.facts",
        fact("lag", source_lag + lane_lag, "some", `${number(source_lag)} in the source, ${number(lane_lag)} in the lane topic`),
        fact("under way", sum([open.received, open.processing]), "some"),
        STUCK.map((status) => fact(words(status), open[status], tone(status)))),
      button("Pause", () => pause(name, [pipeline]), { "aria-label": `Pause ${name}` })),
    h("div.columns",
      pulse ? chart(pulse, name) : loading("Reading the audit topic…"),
      h("ol.steps", { "aria-label": "Steps" }, steps.map(step))));
}

function step({ name, kind, guarantee, tags, paused }) {
  return h("li",
    h("p.line", h("b", name), h("span.kind", KINDS[kind]), tags.map((tag) => h("small", `#${tag}`)), paused && badge("paused")),
    h("p.note", guarantee.split("`").map((text, n) => (n % 2 ? h("code", text) : text))));
}

const covered = ({ pipeline, tag }) => `${tag ? `#${tag}` : "all"} steps${pipeline ? ` of ${pipeline}` : ""}`;

function paused(each) {
  return h("div.pause.warn", { key: covered(each) },
    h("p", h("b", `Paused: ${covered(each)}`), h("span", each.reason), h("small", `${each.by}, ${age(each.at)} ago`)),
    button("Resume", () => resume(each), { "aria-label": `Resume ${covered(each)}` }));
}

function pause(pipeline, pipelines) {
  const tags = [...new Set(pipelines.flatMap(({ steps }) => steps.flatMap((step) => step.tags)))];
  const options = [h("option", { value: "" }, "All steps"), tags.map((tag) => h("option", { value: tag }, `Tagged ${tag}`))];
  confirm({
    title: `Pause ${pipeline ?? "everything"}`,
    verb: "Pause",
    body: [
      h("p", "Within a second, no worker starts another call. Calls that are running finish, and no event is lost."),
      tags.length > 0 && field("Steps", h("select", { name: "tag" }, options)),
    ],
    act: async (fields) => void (await post("pause", { pipeline, ...fields })),
  });
}

function resume({ pipeline, tag }) {
  confirm({
    title: `Resume ${covered({ pipeline, tag })}`,
    verb: "Resume",
    body: [
      h("p", "This lifts every pause within these steps, and the events that have waited run."),
      field("Discard events older than (optional)", input("discard_older"), "Such as 12h."),
    ],
    async act(fields) {
      const { lifted, standing } = await post("resume", { pipeline, tag, ...fields });
      if (!lifted) return h("p", "That pause had been lifted already, so nothing was changed or discarded.");
      return standing > 0 && h("p", `Lifted. Some of these steps are still held by ${counted(standing, "other pause")}.`);
    },
  });
}
