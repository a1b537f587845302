"""Draw the throughput figures as an SVG bar chart."""

from html import escape
from typing import Any

from bench.scenarios.throughput import CONTENDERS

_WIDTH, _LABELS, _BARS, _TOP, _ROW = 760, 270, 400, 66, 30

# The chart paints its own background, because a page's theme need not be the system's.
_STYLE = """
text { font: 14px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 16px; font-weight: 600 }
.back { fill: #fff } .note { font-size: 12px; fill: #59636e } .ours { fill: #0969da } .peer { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .back { fill: #0d1117 } .note { fill: #9198a1 } .ours { fill: #4493f8 } .peer { fill: #656c76 }
}
"""


def draw(throughput: dict[str, Any]) -> str:
    medians = {name: entry["median"] for name, entry in throughput["contenders"].items()}
    rows = sorted(medians, key=lambda name: -medians[name]["events_per_s"])
    fastest, events = medians[rows[0]]["events_per_s"], max(each["events"] for each in medians.values())
    height, cores = _TOP + _ROW * len(rows) + 12, throughput["hardware"]["cores"]
    setting = f"{events:,.0f} orders, a fifth of them repeats. One worker, on {cores} cores that it shares with Kafka."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img">',
        f"<title>Events per second</title><style>{_STYLE}</style>",
        '<rect class="back" width="100%" height="100%" rx="6"/>',
        '<text class="title" x="16" y="28">Events per second: deduplicate, upsert and audit</text>',
        f'<text class="note" x="16" y="48">{setting}</text>',
    ]
    for number, name in enumerate(rows):
        rate, count = medians[name]["events_per_s"], medians[name]["events"]
        y, width = _TOP + _ROW * number, max(1, round(_BARS * rate / fastest))
        kind = "ours" if name.startswith("semel") else "peer"
        prefix = f'<tspan class="note" dx="6">first {count:,.0f}</tspan>' if count < events else ""
        parts += [
            f'<text x="{_LABELS - 10}" y="{y + 16}" text-anchor="end">{escape(CONTENDERS[name])}</text>',
            f'<rect class="{kind}" x="{_LABELS}" y="{y}" width="{width}" height="22" rx="2"/>',
            f'<text x="{_LABELS + width + 8}" y="{y + 16}">{round(rate, -2):,.0f}{prefix}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
