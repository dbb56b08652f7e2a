"""Finds the boxes that overlap a query box, without a matrix of all pairs."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence


class BoxIndex:
    """Boxes (x0, y0, x1, y1), sorted by center x. For tens of boxes, this is several times faster than NumPy."""

    def __init__(self, boxes: Sequence[Sequence[float]]) -> None:
        # The comparisons also exclude boxes with NaN, which cannot be sorted.
        self._entries = sorted(
            ((x0 + x1) / 2, index, x0, y0, x1, y1)
            for index, (x0, y0, x1, y1) in enumerate(boxes)
            if x1 > x0 and y1 > y0
        )
        self._centers = [entry[0] for entry in self._entries]

    def find_overlaps(
        self, box: Sequence[float], min_iou: float, buffer_fraction: float = 0
    ) -> Iterator[tuple[int, float]]:
        """Yield (index, IoU) for each box whose IoU with `box` is greater than `min_iou`, which must be positive.

        Both boxes are first extended on every side by `buffer_fraction` of the width and height of `box`.
        """
        left, top, right, bottom = box
        extra_width = 2 * buffer_fraction * (right - left)
        extra_height = 2 * buffer_fraction * (bottom - top)
        width = right - left + extra_width
        area = width * (bottom - top + extra_height)
        # Beyond this distance between the centers, the IoU of the x intervals alone is below `min_iou`.
        max_distance = width * (1 - min_iou) / (2 * min_iou)
        start = bisect_left(self._centers, (left + right) / 2 - max_distance)
        stop = bisect_right(self._centers, (left + right) / 2 + max_distance)
        min_y = top - extra_height
        max_y = bottom + extra_height
        for _, index, x0, y0, x1, y1 in self._entries[start:stop]:
            if y1 <= min_y or y0 >= max_y:
                continue
            overlap_width = min(x1, right) - max(x0, left) + extra_width
            intersection = overlap_width * (min(y1, bottom) - max(y0, top) + extra_height)
            union = area + (x1 - x0 + extra_width) * (y1 - y0 + extra_height) - intersection
            if intersection > 0 and intersection > min_iou * union:
                yield index, intersection / union
