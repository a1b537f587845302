// Retry, resolve, release and discard.

import { post } from "./api.js";
import { confirm } from "./dialog.js";
import { h } from "./dom.js";
import { badge, button, counted, field, input, number } from "./parts.js";

const OFFERED = { failed: ["retry", "resolve", "discard"], in_doubt: ["resolve", "retry", "discard"], held: ["release", "discard"] };
const ACTIONS = {
  retry: ["Retry", "The step runs again. Steps that have finished do not, and nothing is retried that could double an effect."],
  resolve: ["Resolve", "Look at the receiver first, then say what you found."],
  release: ["Release", "The hold is lifted, and the remaining steps run."],
  discard: ["Discard", "The remaining steps never run, and later copies count as duplicates."],
};
const MEANINGS = { applied: "A worker has carried it out.", queued: "No worker has answered yet. It is stored, and applied when one does." };
const NAMED = 12;

/** The buttons for some of a group's events, each a key and a revision. Later refreshes do not alter a dialog's. */
export function decisions(group, events, scope, after = () => {}) {
  return (OFFERED[group.status] ?? []).map((action) => {
    const [verb] = ACTIONS[action];
    return button(verb, () => ask(action, group, events, after), { key: action, "aria-label": `${verb} ${scope}` });
  });
}

function ask(action, { pipeline, status, step, error, rerun }, events, after) {
  const [verb, meaning] = ACTIONS[action];
  confirm({
    title: `${verb} ${counted(events.length, "event")}`,
    verb,
    danger: action === "discard",
    body: [
      h("div.subject", h("p", badge(status), ` ${pipeline} › ${step}`), h("p.error", error), keys(events.map(([key]) => key))),
      h("p", meaning),
      rerun && h("p", `This is about the calls of ${rerun}, and not the first ones.`, action === "discard" && " To discard them can leave a target older than it was."),
      action === "resolve" && verdict(step),
    ],
    async act({ done, ...fields }) {
      const shown = events.map(([key, revision]) => [key, revision]);
      const outcomes = await post("decide", { pipeline, action, events: shown, done: done && done === "yes", ...fields });
      after();
      return report(outcomes);
    },
  });
}

function verdict(step) {
  const choice = (value, label, hint) =>
    h("label.choice", h("input", { type: "radio", name: "done", value, required: true }), h("span", h("b", label), h("small", hint)));
  return [
    h("fieldset", h("legend", `Did “${step}” have its effect?`),
      choice("yes", "Done", "Go on with the next step."),
      choice("no", "Not done", "Call it again. If it did happen, it happens twice.")),
    field("Result as JSON (optional, with Done)", input("result"), "What later steps read as this step's result."),
  ];
}

function report(outcomes) {
  return [...Map.groupBy(outcomes, ({ outcome, why }) => `${outcome} ${why}`).values()].map((some) =>
    h("div.subject",
      h("p", h("b", number(some.length)), " ", badge(some[0].outcome)),
      h("p", some[0].why ?? MEANINGS[some[0].outcome]),
      keys(some.map(({ key }) => key))));
}

function keys(all) {
  const rest = all.length - NAMED;
  return h("p.keys", all.slice(0, NAMED).map((key) => h("code", key)), rest > 0 && `and ${number(rest)} more`);
}
