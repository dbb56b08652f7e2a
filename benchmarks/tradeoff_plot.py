"""Draws the records of tradeoff.py as SVG: AP against milliseconds, with a line through each model's input sizes."""

import html
import itertools
import math
from typing import Any

LEFT, RIGHT, TOP, BOTTOM = 56, 700, 20, 330  # the plot area, in pixels
AP_STEP = 5
LOOKONCE_COLORS = ("#1d5fd6", "#1e9e5a", "#8a63d2", "#0e8fa3")
PEER_COLORS = ("#e8710a", "#c43d96")


def render_plot(records: list[dict[str, Any]], metric_title: str) -> str:
    """Return the SVG document. The time axis is logarithmic, so equal distances are equal speed ratios."""
    min_exponent = math.floor(math.log2(0.9 * min(record["milliseconds"] for record in records)))
    max_exponent = math.ceil(math.log2(1.1 * max(record["milliseconds"] for record in records)))
    min_ap = AP_STEP * math.floor(min(record["ap"] for record in records) / AP_STEP)
    max_ap = AP_STEP * math.ceil((max(record["ap"] for record in records) + 1) / AP_STEP)

    def compute_x(milliseconds: float) -> float:
        return round(
            LEFT + (RIGHT - LEFT) * (math.log2(milliseconds) - min_exponent) / (max_exponent - min_exponent), 1
        )

    def compute_y(ap: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (ap - min_ap) / (max_ap - min_ap), 1)

    elements = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{(LEFT + RIGHT) / 2}" y="{BOTTOM + 40}">Milliseconds for one image, file to boxes</text>',
        f'<text transform="translate(18 {(TOP + BOTTOM) / 2}) rotate(-90)">{metric_title}</text>',
    ]
    for exponent in range(min_exponent, max_exponent + 1):
        x = compute_x(2**exponent)
        elements.append(
            f'<path d="M{x} {TOP}V{BOTTOM}" stroke="#ddd"/><text x="{x}" y="{BOTTOM + 18}">{2**exponent}</text>'
        )
    for ap in range(min_ap, max_ap + 1, AP_STEP):
        y = compute_y(ap)
        elements.append(f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/><text x="{LEFT - 16}" y="{y + 4}">{ap}</text>')
    colors = {False: itertools.cycle(LOOKONCE_COLORS), True: itertools.cycle(PEER_COLORS)}
    series = itertools.groupby(records, lambda record: (record["model"], record["is_peer"]))
    for index, ((model, is_peer), group) in enumerate(series):
        color = next(colors[is_peer])
        points = [(compute_x(record["milliseconds"]), compute_y(record["ap"]), record["size"]) for record in group]
        path = " ".join(f"{x},{y}" for x, y, _ in points)
        elements.append(f'<g fill="{color}"><polyline points="{path}" fill="none" stroke="{color}" stroke-width="2"/>')
        elements += [
            f'<circle cx="{x}" cy="{y}" r="5"/><text x="{x}" y="{y - 10}">{size}</text>' for x, y, size in points
        ]
        elements.append(
            f'<text x="{LEFT + 10}" y="{TOP + 20 * (index + 1)}" text-anchor="start">● {html.escape(model)}</text></g>'
        )
    attributes = (
        f'viewBox="0 0 {RIGHT + 20} {BOTTOM + 52}" font-family="sans-serif" font-size="14" text-anchor="middle"'
    )
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>', *elements, "</svg>", ""])
