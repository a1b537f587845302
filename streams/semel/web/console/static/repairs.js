// This week's reruns, bounded replays and redrives. Their state is in Kafka, so it outlasts the console.

import { get, post } from "./api.js";
import { confirm } from "./dialog.js";
import { h } from "./dom.js";
import { age, badge, button, counted, empty, heading, loading, number, sentence, tone, words } from "./parts.js";

const STATES = {
  queued: "Stored. Each partition begins when its worker answers.",
  running: "Under way. It goes on without this console.",
  cancelling: "Its workers first finish the lanes that have begun.",
};
let repairs;

export const title = "Repairs";
export const find = (id) => repairs?.find((each) => each.id === id);
export const underWay = () => repairs?.filter(({ ended }) => ended === null) ?? [];

export async function load() {
  repairs = await get("repairs");
}

export function view() {
  if (!repairs) return [heading(title), loading()];
  return [
    heading(title, "The reruns, bounded replays and redrives that are under way, or ended in the last week."),
    repairs.length ? [...underWay(), ...repairs.filter(({ ended }) => ended !== null)].map(card)
      : empty("No repairs", "There has been no rerun, bounded replay or redrive this week."),
  ];
}

export function card(repair) {
  const { id, pipeline, kind, what, by, reason, at, state, why, events, done, open, outcomes, cancelled_by, ended } = repair;
  const said = why ? sentence(why) : STATES[state];
  const ends = Object.entries(outcomes).filter(([, count]) => count);
  return h(`section.repair.group.card.${tone(state)}`, { key: id, "aria-label": id },
    h("header",
      h("div.name",
        h("h2.line", badge(state), `${pipeline} › ${kind}: ${sentence(what, { bare: true })}`),
        h("p", h("code", id), ` by ${by}, ${age(at)} ago`, reason && `: ${reason}`),
        cancelled_by && h("p", `Cancelled by ${cancelled_by}.`)),
      ended === null && !cancelled_by && button("Cancel", () => cancel(repair), { "aria-label": `Cancel ${id}` })),
    h("label.progress",
      h("progress", { max: events || 1, value: state === "finished" ? events || 1 : done }),
      h("small", `${number(done)} of ${counted(events, "event")}`)),
    (said || ends.length > 0) && h("div.body",
      said && h("p", { role: "status" }, said, why && open > 0 && [" ", h("a", { href: "#attention" }, "See what needs attention.")]),
      ends.length > 0 && h("ul.legend", { "aria-label": "Outcomes" }, ends.map(([name, count]) => h(`li.${tone(name)}`, h("b", number(count)), ` ${words(name)}`)))));
}

function cancel({ pipeline, id, kind }) {
  confirm({
    title: `Cancel ${id}`,
    verb: `Cancel the ${kind}`,
    leave: "Let it go on",
    danger: true,
    body: h("p", "It begins no new lane, and brings those that it has begun up to date. Calls that it has made are not undone."),
    async act(fields) {
      const { ended } = await post("repairs/cancel", { pipeline, id, ...fields });
      return ended && h("p", "It had ended already, so nothing was changed.");
    },
  });
}
