// Choose steps and a window, read the preview, and start the rerun.

import { redraw } from "./api.js";
import { confirm } from "./dialog.js";
import { h } from "./dom.js";
import { KINDS, button, date, empty, field, heading, input, pipelineField, sentence } from "./parts.js";
import { Proposal, asOf, calls, choice, counts, later, promise } from "./proposal.js";

const FIELDS = ["pipeline", "since", "to", "where", "rate"];
const proposal = new Proposal("rerun");
let typed; // the form, once a person has touched it. Until then it shows what the latest preview was asked for

export const title = "Rerun";
export const load = () => proposal.load();

export function view(app) {
  const top = heading(title, "Call some steps again, or a new one, for the events that were accepted in a window.");
  if (!app.pipelines.length) return [top, empty("No pipelines", "This app defines none.")];
  const asked = typed ?? proposal.latest?.asked ?? { steps: [] };
  const { name, steps } = app.pipelines.find((each) => each.name === asked.pipeline) ?? app.pipelines[0];
  const text = (key, more) => input(key, { value: asked[key], spellcheck: "false", maxlength: 1000, ...more });
  const oninput = ({ target, currentTarget }) => {
    typed = read(currentTarget);
    if (target.name === "pipeline") typed.steps = [];
    redraw();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    preview((typed = read(event.target)));
  };
  return [
    top,
    h("form.rerun.card", { oninput, onsubmit },
      pipelineField(app, name),
      h("fieldset", h("legend", "Steps"), h("div.choices", steps.map((step) =>
        choice("steps", step.name, KINDS[step.kind], { value: step.name, checked: asked.steps.includes(step.name) })))),
      field("From", text("since", { required: true, placeholder: "3h, earliest or 2026-03-01T09:00:00Z" })),
      field("To (optional)", text("to", { placeholder: "2h" })),
      field("Where (optional)", text("where", { placeholder: "currency == 'EUR'" })),
      field("Rate (optional)", text("rate", { placeholder: "200/s" })),
      h("button.primary", "Preview")),
    proposal.view(subject, actions, foretold),
  ];
}

function read(form) {
  const data = new FormData(form);
  const filled = FIELDS.map((name) => [name, data.get(name).trim()]).filter(([, value]) => value);
  return { ...Object.fromEntries(filled), steps: data.getAll("steps") };
}

function preview(asked) {
  if (asked.steps.length && asked.since) return proposal.attempt("preview", asked);
  proposal.refusal = asked.since ? "Tick at least one step." : "Fill in From.";
  redraw();
}

const subject = ({ pipeline, steps }) => `${pipeline} › ${steps.join(", ")}`;
const values = (asked) => JSON.stringify([asked.steps, ...FIELDS.map((name) => asked[name])]);
const isEdited = () => Boolean(typed) && values(typed) !== values(proposal.latest.asked);

function actions(plan) {
  if (isEdited()) return [h("span.note", "The form has changed."), button("Preview again", () => preview(typed), { class: "primary" })];
  return plan.events > 0 && button("Start the rerun", () => start(proposal.latest), { class: "primary" });
}

function span({ since, until }, { where, rate }) {
  return [
    `From ${since ? date(since) : "the earliest"}${until ? ` to ${date(until)}` : ", with no end"}`,
    where && [", where ", h("code", where)],
    rate && `, at ${rate}${/^[\d.]+$/.test(rate) ? "/s" : ""}`,
    ".",
  ];
}

const plural = (count, one, many) => [count, count === 1 ? one : many];
const caution = (label, texts) => texts.length > 0 && h("div.caution.warn", h("h3", label), texts.map((text) => h("p", sentence(text))));

const foretold = (plan) =>
  h("div.columns",
    h("div.body",
      asOf(plan),
      counts(
        plural(plan.events, "event is in the window", "events are in the window"),
        plural(plan.lanes, "lane is touched", "lanes are touched"),
        later(plan),
        plan.left_out > 0 && [plan.left_out, "left out, before an event that is erased or cannot be read"]),
      h("p.note", span(plan, proposal.latest.asked)),
      caution("What it cannot know", plan.unknown),
      plan.events > 0 && caution("Effects that happen again", plan.repeats)),
    h("div.content", calls(plan)));

function start({ id, asked, plan }) {
  confirm({
    title: `Rerun ${subject(asked)}`,
    verb: "Rerun",
    danger: plan.repeats.length > 0,
    body: [
      h("p.subject", h("span", span(plan, asked), !plan.until && " Events that finish before the start are taken too.")),
      promise(plan),
      plan.repeats.length > 0 && choice("allow_repeat", "Let these effects happen again", sentence(plan.repeats.join(", and ")), { required: true }),
      plan.unknown.length > 0 && choice("partial", "Rerun all the same",
        `${sentence(plan.unknown.join("; "))} An earlier event may then stay on top of a later one.`, { required: true }),
    ],
    act: ({ allow_repeat, partial, ...fields }) =>
      proposal.send("start", { id, allow_repeat: Boolean(allow_repeat), partial: Boolean(partial), ...fields }),
  });
}
