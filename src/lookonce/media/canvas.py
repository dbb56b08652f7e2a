"""Drawing primitives that work alike on RGB pixels and on the YUV planes of a video frame."""

import functools
import threading
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from lookonce.media.pixels import get_box_views

type Color = tuple[int, int, int]

BLACK = (0, 0, 0)
FONT_WEIGHT = 500
BLUR_CELL_COUNT = 8  # the number of samples that remain along the longer side of a blurred box

_thread_state = threading.local()  # a font face is not thread-safe


class Canvas:
    """Draws in place. Colors are RGB, and coordinates are pixels of the first plane.

    Args:
        planes: One (height, width, 3) RGB array; or the Y, U and V planes of 4:2:0 video, which saves converting
            every frame to RGB and back.
    """

    def __init__(self, planes: Sequence[np.ndarray]) -> None:
        self._planes = planes
        self.height, self.width = planes[0].shape[:2]

    def fill_rectangles(self, rectangles: Sequence[tuple[int, int, int, int]], color: Color) -> None:
        """Fill each (x0, y0, x1, y1), whose coordinates must not be negative."""
        for plane, subsampling, value in self._iterate_planes(color):
            for x0, y0, x1, y1 in rectangles:
                plane[y0 // subsampling : -(-y1 // subsampling), x0 // subsampling : -(-x1 // subsampling)] = value

    def draw_polyline(self, points: np.ndarray, color: Color, thickness: int, *, is_closed: bool = False) -> None:
        """Connect the (n, 2) points."""
        for plane, subsampling, value in self._iterate_planes(color):
            vertices = (points / subsampling).round().clip(-(1 << 24), 1 << 24).astype(np.int32)
            cv2.polylines(plane, [vertices], is_closed, value, max(1, thickness // subsampling))

    def draw_text(self, text: str, origin: tuple[int, int], font_size: int) -> None:
        """Draw black text, whose baseline starts at `origin`."""
        plane, _, value = next(self._iterate_planes(BLACK))
        cv2.putText(plane, text, origin, value, _get_font(), font_size, FONT_WEIGHT)

    def blur_boxes(self, boxes: np.ndarray) -> None:
        """Replace the content of the (n, 4) boxes with an interpolation of a few averages, which discards detail."""
        for plane, subsampling, _ in self._iterate_planes(BLACK):
            for view in get_box_views(plane, boxes / subsampling):
                size = view.shape[1::-1]
                cell_counts = [max(1, round(BLUR_CELL_COUNT * side / max(size))) for side in size]
                view[:] = cv2.resize(cv2.resize(view, cell_counts, interpolation=cv2.INTER_AREA), size)

    def _iterate_planes(self, color: Color) -> Iterator[tuple[np.ndarray, int, tuple[int, ...]]]:
        """Yield each plane, its subsampling factor, and the value of `color` in it."""
        if len(self._planes) == 1:
            return iter([(self._planes[0], 1, color)])
        return zip(self._planes, (1, 2, 2), _convert_to_yuv(color), strict=True)


def measure_text_width(text: str, font_size: int) -> int:
    """Return the width in pixels that `Canvas.draw_text` needs."""
    return cv2.getTextSize((0, 0), text, (0, 0), _get_font(), font_size, FONT_WEIGHT)[2]


@functools.lru_cache(maxsize=1024)
def _convert_to_yuv(color: Color) -> list[tuple[int]]:
    samples = cv2.cvtColor(np.full((2, 2, 3), color, np.uint8), cv2.COLOR_RGB2YUV_I420).ravel()
    return [(sample,) for sample in samples[3:].tolist()]


def _get_font() -> cv2.FontFace:
    if not hasattr(_thread_state, "font"):
        _thread_state.font = cv2.FontFace("sans")
    return _thread_state.font
