// What keeps events from going on: said at the top of every page, and in the header.

import { named } from "./decide.js";
import { h } from "./dom.js";
import { age, ahead, button, counted, date, number, storyLink, stuck, sum, words } from "./parts.js";
import { covered, resume } from "./switches.js";

const MOST = 3;
const LATE = 60; // seconds

const all = ({ pipelines }, ...kinds) =>
  pipelines.flatMap((pipeline) => pipeline.holdups.filter(({ kind }) => kinds.includes(kind)).map((holdup) => ({ pipeline, ...holdup })));

const waiting = (count) => `${counted(count, "event")} ${count === 1 ? "waits" : "wait"}`;
const unreadable = ({ origin, done }) => origin && done === false;

/** A tone and a few words. It is good only if nothing is wrong. */
export function health(app) {
  if (!app.running) return ["bad", "No worker is running"];
  const [tone, trouble] = [
    ["bad", "outage", all(app, "outage").length],
    ["bad", "a switch cannot be read", app.pauses.some(unreadable)],
    ["warn", "paused", app.pauses.length],
    ["warn", "retrying", all(app, "retrying", "verifying").length],
    ["warn", "behind", app.pipelines.some(({ behind }) => behind?.since && app.now - behind.since > LATE)],
    ["warn", "needs a person", sum(app.pipelines.map(stuck))],
  ].find(([, , count]) => count) ?? ["good"];
  return [tone, `Workers running${trouble ? ` · ${trouble}` : ""}`];
}

/** With `whole`, also what the other pages leave to the overview. */
export function notices(app, whole) {
  const some = (holdups) => [
    holdups.slice(0, MOST).map((holdup) => notice(holdup, app.running)),
    holdups.length > MOST && h("p.note", `And ${counted(holdups.length - MOST, "more cause")} like that, for ${counted(sum(holdups.slice(MOST).map(({ count }) => count)), "event")}.`),
  ];
  return h("section.notices", { "aria-label": "What holds events up" },
    all(app, "outage").map((holdup) => notice(holdup, app.running)),
    app.pauses.map((each) => paused(each, app)),
    some(all(app, "retrying", "verifying")),
    whole && [some(all(app, "blocked")), app.pipelines.map(({ name, queued }) => queued.slice(0, MOST).map((each) => decision(name, each)))]);
}

function notice({ pipeline, kind, step, cause, since, until, count, oldest, blocker, others, status }, running) {
  const where = `${pipeline.name} › ${step ?? "reading its records"}`;
  const unread = kind === "outage" ? pipeline.source_lag + pipeline.lane_lag : 0;
  const facts = [
    count > 0 && `${waiting(count)}, the oldest ${age(oldest)} old`,
    unread > 0 && `${number(unread)} unread`,
    since && `since ${date(since)}, ${age(since)} ago`,
    until && running && `next try ${ahead(until)}`,
  ];
  const title = { outage: "Unavailable", retrying: "Retrying", verifying: "Verifying", blocked: "Blocked" }[kind];
  return h(`div.notice.${kind}.${kind === "outage" ? "bad" : "warn"}`,
    h("p",
      h("b", `${title}: ${where}`),
      blocker ? h("span", "behind ", storyLink(pipeline.name, blocker), others && " and others", `, ${words(status)}`) : h("span.error", cause),
      h("small", facts.filter(Boolean).join(" · "))));
}

function paused(each, app) {
  const covers = ({ pipeline: { name, steps }, step }) =>
    (each.pipeline ?? name) === name && (!each.tag || steps.some((other) => other.name === step && other.tags.includes(each.tag)));
  const count = sum(all(app, "paused").filter(covers).map(({ count }) => count));
  return h(`div.notice.pause.${unreadable(each) ? "bad" : "warn"}`, { key: `${covered(each)} ${each.origin}` },
    h("p", h("b", `Paused: ${covered(each)}`), h("span", each.reason), h("small", `${each.origin ?? each.by}, ${age(each.at)} ago${count ? ` · ${waiting(count)}` : ""}`)),
    each.origin ? h("small", "It ends when the query gives false.") : button("Resume", () => resume(each), { "aria-label": `Resume ${covered(each)}` }));
}

const decision = (pipeline, queued) =>
  h("div.notice.queued.info",
    h("p", h("b", `Queued: ${named(queued)}, for ${counted(queued.events, "event")} of ${pipeline}`), h("span", queued.reason), h("small", `${queued.by}, ${age(queued.at)} ago`)));
