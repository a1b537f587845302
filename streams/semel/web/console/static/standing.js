// How an open event stands, and what can be decided about it.

import { decisions } from "./decide.js";
import { h } from "./dom.js";
import { age, badge, partOf } from "./parts.js";

/** One line. */
export const state = (pipeline, event) =>
  [badge(event.status), ` for ${age(event.since)}`, event.step && ` at ${event.step}`, event.rerun && [". ", partOf(event.rerun)]];

/** What it waits for, and why. */
export const standing = (pipeline, event) => [
  event.error && [h("h3", "Error"), h("pre", event.error)],
  event.claimed.length > 0 && [h("h3", "May have had its effect"), h("pre", event.claimed.join(", "))],
];

export const actions = (pipeline, event) => decisions({ pipeline, ...event }, [[event.key, event.revision]], event.key);
