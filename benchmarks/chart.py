"""The drain rates as a bar chart in SVG, readable on a light page and on a dark one."""

from collections.abc import Mapping
from html import escape

WIDTH, LEFT, RIGHT, ROW, HEADING = 720, 140, 70, 24, 36
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.heading { font-weight: 600 } .page { fill: #fff } .peer { fill: #8c959f } .djbus { fill: #0b6bcb }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .peer { fill: #6e7681 } .djbus { fill: #4493f8 }
}
"""


def svg(panels: Mapping[str, Mapping[str, float]]) -> str:
    """A panel for each heading, with a bar for each contender, all on one scale."""
    scale = (WIDTH - LEFT - RIGHT) / max(max(rates.values()) for rates in panels.values())
    parts, y = [], 0
    for heading, rates in panels.items():
        y += HEADING
        parts.append(f'<text class="heading" x="12" y="{y - 10}">{escape(heading)}</text>')
        for name, rate in sorted(rates.items(), key=lambda item: -item[1]):
            kind, length = "djbus" if name == "djbus" else "peer", max(rate * scale, 1)
            parts += [
                f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
                f'<rect class="{kind}" x="{LEFT}" y="{y}" width="{length:.1f}" height="18"/>',
                f'<text x="{LEFT + length + 6:.1f}" y="{y + 14}">{rate:,.0f}</text>',
            ]
            y += ROW
    height = y + 8
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img">',
            f"<title>{escape('; '.join(panels))}</title><style>{_STYLE}</style>",
            f'<rect class="page" width="{WIDTH}" height="{height}"/>',
            *parts,
            "</svg>\n",
        ]
    )
