"""The detections of one image, as NumPy columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lookonce.core.boxes import compute_area, convert_xyxy_to_cxcywh
from lookonce.core.errors import UsageError
from lookonce.core.text import format_truncated_list

MAX_REPR_CLASSES = 5


class Labels(list[str]):
    """A list of class names that also acts as a column: `labels == "cat"` is a mask, and a mask can index it."""

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([label == other for label in self], bool)
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else super().__ne__(other)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return super().__getitem__(index)
        return Labels(np.array(self, object)[index])

    def tolist(self) -> list[str]:
        """Return a plain list, as the other columns' `tolist` does."""
        return list(self)


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """Columns of equal length N. An index, slice or mask selects from all: `detections[detections.scores > 0.5]`.

    Attributes:
        boxes: (N, 4) floats, as (x0, y0, x1, y1) in pixels of the upright image.
        scores: (N,) floats from 0 to 1.
        class_ids: (N,) indices into `classes`.
        classes: The names of all of the model's classes.
        track_ids: (N,) integers from 1, or None without tracking.
    """

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    classes: Sequence[str]
    track_ids: np.ndarray | None = None

    def __post_init__(self) -> None:
        columns = [self.boxes, self.scores, self.class_ids]
        if self.track_ids is not None:
            columns.append(self.track_ids)
        shapes = [column.shape if isinstance(column, np.ndarray) else type(column).__name__ for column in columns]
        row_shape = shapes[1]
        if len(row_shape) != 1 or shapes != [(*row_shape, 4), *[row_shape] * (len(shapes) - 1)]:
            raise UsageError(f"expected NumPy arrays: boxes of shape (N, 4) and other columns of (N,), got {shapes}")

    @property
    def labels(self) -> Labels:
        """The N class names, as a list. Comparing it with one name gives a mask: `labels == "person"`."""
        return Labels([self.classes[class_id] for class_id in self.class_ids.tolist()])

    @property
    def xywh(self) -> np.ndarray:
        """(N, 4) as (center x, center y, width, height), in pixels."""
        return convert_xyxy_to_cxcywh(self.boxes)

    @property
    def area(self) -> np.ndarray:
        """(N,) box areas, in square pixels."""
        return compute_area(self.boxes)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> Self:
        if isinstance(index, bool | np.bool_ | str | float):
            raise UsageError(f'expected an index, a slice or a mask such as [result.labels == "cat"], got {index!r}')
        rows = np.atleast_1d(np.arange(len(self))[index])
        track_ids = None if self.track_ids is None else self.track_ids[rows]
        return replace(
            self, boxes=self.boxes[rows], scores=self.scores[rows], class_ids=self.class_ids[rows], track_ids=track_ids
        )

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<Detections: {format_counts(Counter(self.labels), MAX_REPR_CLASSES) or 'empty'}>"

    def to_records(self) -> list[dict[str, Any]]:
        """Return one dictionary per detection, as in the JSON output: box, score, class_id, label and track_id."""
        boxes = self.boxes.astype(float).round(2).tolist()
        scores = self.scores.astype(float).round(5).tolist()
        records = [
            {"box": box, "score": score, "class_id": class_id, "label": self.classes[class_id]}
            for box, score, class_id in zip(boxes, scores, self.class_ids.tolist(), strict=True)
        ]
        if self.track_ids is not None:
            for record, track_id in zip(records, self.track_ids.tolist(), strict=True):
                record["track_id"] = track_id
        return records


def format_counts(counts: Counter[str], max_count: int | None = None) -> str:
    """Return "4 car, 1 person": the `max_count` most frequent labels with a positive count. Empty if there is none."""
    items = [f"{count} {label}" for label, count in counts.most_common() if count > 0]
    return format_truncated_list(items, max_count or len(items))
