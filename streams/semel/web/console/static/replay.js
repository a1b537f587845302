// A dry run's counts first, and then the replay.

import { get, post, redraw } from "./api.js";
import { confirm } from "./dialog.js";
import { h } from "./dom.js";
import { badge, counted, field, heading, input, number, pipelineField, problem, submitted } from "./parts.js";

const VERDICTS = {
  run: "would run: their keys are not in the ledger",
  resumed: "would resume at the step that failed",
  duplicate: "would be dropped as duplicates",
  too_old: "would be refused as too old",
  skipped: "would be skipped by a condition, or as empty",
  conflict: "would be refused as conflicts",
  invalid: "would be refused as invalid",
};
const STATES = {
  counting: "Judging the records on a copy of the ledger.",
  counted: "This was a dry run. Nothing has changed.",
  queued: "Stored. Each partition goes back when its worker answers.",
  replaying: "Under way. It goes on if you leave this page.",
  finished: "Every record has been judged. New events may still be running.",
};
let replay;
let refusal;

export const title = "Replay";

export async function load() {
  replay = await get("replay");
}

export function view(app) {
  const onsubmit = submitted(async (fields) => {
    try {
      [replay, refusal] = [await post("dry-run", fields), null];
    } catch (error) {
      refusal = error.message.replace(/^--from/, "From");
    }
    redraw();
  });
  return [
    heading(title, "Read a pipeline's source again. What has run does not run twice."),
    h("form.ask.card", { onsubmit },
      pipelineField(app),
      field("From", input("since", { required: true, placeholder: "earliest, 2h, 2026-03-01T09:00:00Z or orders/0@120" })),
      h("button.primary", "Dry run")),
    refusal && problem(refusal),
    replay && card(replay),
  ];
}

function card({ pipeline, since, state, error, doing, done, total, would, partitions }) {
  const cells = (tag, values) => h("tr", values.map((value) => h(tag, value)));
  return h("section.replay.card",
    h("header",
      h("div.name", h("h2.line", badge(state), `${pipeline} from ${since}`), h("p", { role: "status" }, error ?? STATES[state])),
      state === "counted" && h("button.primary", { onclick: start(replay) }, "Start the replay")),
    !["counted", "failed"].includes(state) && h("label.progress",
      h("progress", { max: total || 1, value: state === "finished" ? total || 1 : done }),
      h("small", `${state === "counting" ? doing : "Offsets"}: ${number(done)} of ${number(total)}`)),
    h("div.columns",
      h("ul.verdicts", would && Object.entries(VERDICTS).map(([name, text]) => h(would[name] ? "li.some" : "li.zero", h("b", number(would[name])), ` ${text}`))),
      h("div.content",
        h("table", h("thead", cells("th", ["partition", "was at", "from", "to"])),
          h("tbody", partitions.map((each) => cells("td", [each.place, ...[each.was, each.from, each.to].map(number)])))),
        partitions.map(({ place, was, from }) => was < from && problem(`Offsets ${was} to ${from - 1} of ${place} were deleted before they were read.`)))));
}

const start = ({ id, pipeline, since, would }) => () =>
  confirm({
    title: `Replay ${pipeline} from ${since}`,
    verb: "Replay",
    body: h("p", `By the dry run, ${counted(would.run, "event")} will run and ${number(would.resumed)} will resume, with their effects.`),
    act: async (fields) => void (await post("replay", { id, ...fields })),
  });
