// Pause and resume.

import { post } from "./api.js";
import { confirm } from "./dialog.js";
import { h } from "./dom.js";
import { counted, field, input } from "./parts.js";

export const covered = ({ pipeline, tag }) => `${tag ? `#${tag}` : "all"} steps${pipeline ? ` of ${pipeline}` : ""}`;

export function pause(pipeline, pipelines) {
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

export function resume({ pipeline, tag }) {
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
