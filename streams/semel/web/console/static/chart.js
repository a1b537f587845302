// A pipeline's recent outcomes, as stacked bars.

import { h } from "./dom.js";
import { number, sum, time } from "./parts.js";

// From the bottom up, so that trouble is on top.
const SERIES = [
  ["completed", "good", ["completed"]],
  ["duplicate or skipped", "plain", ["duplicate", "skipped", "too_old"]],
  ["retrying", "info", ["retrying"]],
  ["held", "hold", ["held"]],
  ["in doubt", "warn", ["in_doubt"]],
  ["failed or refused", "bad", ["failed", "invalid", "conflict"]],
];
const HEIGHT = 100;
const THINNEST = 2; // one failure among thousands must still show

export function chart(pulse, pipeline) {
  const counts = pulse.of[pipeline] ?? {};
  const bars = Array.from({ length: pulse.bars }, (_, n) => SERIES.map(([, , names]) => sum(names.map((name) => counts[name]?.[n]))));
  const totals = SERIES.map((_, n) => sum(bars.map((bar) => bar[n])));
  const top = ceiling((Math.max(...bars.map(sum)) * 1.05) / pulse.width);
  const span = `${(pulse.bars * pulse.width) / 60} minutes`;
  const at = (n) => time(pulse.from + n * pulse.width);
  return h("figure.chart",
    h("figcaption", h("h3", "Outcomes a second"), h("small", `last ${span}${pulse.estimated ? ", estimated from samples" : ""}`)),
    h("div.plot",
      h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((mark) => h("span", number(mark)))),
      h("svg", { viewBox: `0 0 ${pulse.bars} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": spoken(totals) || "No outcomes" },
        bars.map((bar, n) => sum(bar) > 0 && stack(bar, n, top * pulse.width, at(n)))),
      sum(totals) === 0 && h("p.quiet", `Nothing in the last ${span}`),
      h("div.times", { "aria-hidden": "true" }, [at(0).slice(0, 5), at(pulse.bars / 2).slice(0, 5), "now"].map((mark) => h("span", mark)))),
    h("ul.legend", SERIES.map(([label, tone], n) => (n === 0 || totals[n] > 0) && h(`li.${tone}`, h("b", number(totals[n])), ` ${label}`))));
}

function stack(bar, x, full, when) {
  let y = HEIGHT;
  return h("g", h("title", `${when}: ${spoken(bar)}`), bar.map((count, n) => {
    const height = Math.max(THINNEST, (count / full) * HEIGHT);
    return count > 0 && h(`rect.${SERIES[n][1]}`, { x: x + 0.12, width: 0.76, y: (y -= height), height });
  }));
}

const spoken = (counts) => counts.flatMap((count, n) => (count ? `${number(count)} ${SERIES[n][0]}` : [])).join(", ");

function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}
