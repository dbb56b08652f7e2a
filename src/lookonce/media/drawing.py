"""Draws boxes, labels, trails, lines and zones, scaled to the size of the image."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from lookonce.core.detections import Detections
from lookonce.core.text import escape_control_characters
from lookonce.media.canvas import Canvas, Color, measure_text_width

REGION_COLOR = (255, 255, 255)
REGION_OUTLINE_COLOR = (0, 0, 0)
MAX_LABEL_LENGTH = 60
MAX_CAPTION_LENGTH = 120


class DrawableRegion(Protocol):
    """What drawing needs of a LineCounter or a ZoneCounter."""

    @property
    def points(self) -> np.ndarray: ...

    def format_caption(self) -> str: ...


@dataclass(frozen=True)
class Overlay:
    """What is drawn besides the detections. It is a snapshot, so another thread can draw it later.

    Attributes:
        regions: The (n, 2) points of each line or polygon, with its caption.
        trails: The (n, 2) recent positions of each track, by track id.
        blur_boxes: (n, 4) boxes to blur.
    """

    regions: Sequence[tuple[np.ndarray, str]] = ()
    trails: Mapping[int, np.ndarray] = field(default_factory=dict)
    blur_boxes: np.ndarray | None = None


def get_color(index: int) -> Color:
    """Return a light color, on which black text is legible. Consecutive indices differ widely in hue."""
    red, green, blue = colorsys.hls_to_rgb((0.13 + index * 0.618034) % 1, 0.62, 0.95)
    return round(255 * red), round(255 * green), round(255 * blue)


def get_regions(counters: Iterable[DrawableRegion]) -> list[tuple[np.ndarray, str]]:
    """Return the `Overlay.regions` that show the current counts of `counters`."""
    return [(counter.points, counter.format_caption()) for counter in counters]


def draw_detections(pixels: np.ndarray, detections: Detections, counters: Iterable[DrawableRegion] = ()) -> np.ndarray:
    """Return a copy of (height, width, 3) uint8 RGB, with `detections` and the lines and zones of `counters` drawn."""
    return render_annotations(pixels, detections, Overlay(get_regions(counters)))


def render_annotations(pixels: np.ndarray, detections: Detections, overlay: Overlay) -> np.ndarray:
    """Return a copy of (height, width, 3) uint8 RGB, with `detections` and `overlay` drawn."""
    annotated_pixels = np.array(pixels, order="C")
    draw_annotations(Canvas([annotated_pixels]), detections, overlay)
    return annotated_pixels


def draw_annotations(canvas: Canvas, detections: Detections, overlay: Overlay) -> None:
    """Draw `detections` and `overlay` on `canvas`, in place."""
    font_size = max(12, round((canvas.width * canvas.height) ** 0.5 / 36))
    thickness = max(2, font_size // 7)
    if overlay.blur_boxes is not None:
        canvas.blur_boxes(overlay.blur_boxes)
    for points, _ in overlay.regions:
        canvas.draw_polyline(points, REGION_OUTLINE_COLOR, thickness + 2, is_closed=len(points) > 2)
        canvas.draw_polyline(points, REGION_COLOR, thickness, is_closed=len(points) > 2)
    for track_id, points in overlay.trails.items():
        canvas.draw_polyline(points, get_color(track_id), thickness)
    for record in reversed(detections.to_records()):  # the highest score is drawn last, on top
        x0, y0, x1, y1 = (max(0, round(value)) for value in record["box"])
        color = get_color(record.get("track_id", record["class_id"]))
        edges = [
            (x0, y0, x1, y0 + thickness),
            (x0, max(y1 - thickness, 0), x1, y1),
            (x0, y0, x0 + thickness, y1),
            (max(x1 - thickness, 0), y0, x1, y1),
        ]
        canvas.fill_rectangles(edges, color)
        prefix = f"#{record['track_id']} " if "track_id" in record else ""
        text = f"{prefix}{record['label'][:MAX_LABEL_LENGTH]} {record['score']:.2f}"
        _draw_label(canvas, text, x0, y0, color, font_size)
    for points, caption in overlay.regions:
        x, y = min(points.clip(0, (canvas.width, canvas.height)).round().astype(int).tolist(), key=sum)
        _draw_label(canvas, caption[:MAX_CAPTION_LENGTH], x, y, REGION_COLOR, font_size)


def _draw_label(canvas: Canvas, text: str, x: int, y: int, color: Color, font_size: int) -> None:
    """Draw `text` on a filled rectangle above (x, y), moved if necessary to stay on the canvas."""
    text = escape_control_characters(text)
    margin = max(2, font_size // 4)
    width = measure_text_width(text, font_size) + 2 * margin
    height = font_size + 2 * margin
    left = max(0, min(x, canvas.width - width))
    top = y - height if y >= height else y
    canvas.fill_rectangles([(left, top, left + width, top + height)], color)
    canvas.draw_text(text, (left + margin, top + margin + round(0.85 * font_size)), font_size)
