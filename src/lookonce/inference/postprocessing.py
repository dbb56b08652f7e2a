"""Post-processing: score threshold, class filter, non-maximum suppression and scaling to the image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lookonce.core.arguments import check_number
from lookonce.core.class_names import match_class_names
from lookonce.core.detections import Detections
from lookonce.core.errors import UsageError
from lookonce.core.nms import apply_nms
from lookonce.core.text import format_truncated_list

DEFAULT_SCORE = 0.25
DEFAULT_IOU = 0.5
EVALUATION_SCORE = 0.001  # AP integrates the whole precision-recall curve
# Per image or tile, before NMS. A partly trained network can exceed EVALUATION_SCORE at every anchor and class.
MAX_EVALUATION_CANDIDATES = 10_000

type ClassSelector = str | int | Iterable[str | int]


@dataclass(frozen=True, eq=False)
class PostProcessor:
    """Converts a model's raw outputs for one image to Detections.

    Attributes:
        class_names: The model's C classes.
        score: A candidate's score must be greater than this.
        iou: The IoU threshold of NMS.
        class_mask: (C,) bool, the classes to keep. None keeps all.
        agnostic: Whether boxes of different classes suppress each other.
        max_candidates: If set, only this many of the highest-scoring candidates enter NMS.
    """

    class_names: Sequence[str]
    score: float = DEFAULT_SCORE
    iou: float = DEFAULT_IOU
    class_mask: np.ndarray | None = None
    agnostic: bool = False
    max_candidates: int | None = None

    def __post_init__(self) -> None:
        check_number("score", self.score, 0, 1)
        check_number("iou", self.iou, 0, 1)

    def apply_overrides(
        self,
        score: float | None = None,
        iou: float | None = None,
        classes: ClassSelector | None = None,
        agnostic: bool | None = None,
    ) -> Self:
        """Return a copy with the arguments that are not None. An empty `classes` counts as None.

        Raises:
            UsageError: A threshold is outside 0 to 1, or the model lacks a class.
        """
        class_mask = self.class_mask
        if classes is not None and (class_ids := resolve_class_ids(classes, self.class_names)):
            class_mask = np.zeros(len(self.class_names), bool)
            class_mask[class_ids] = True
        return replace(
            self,
            score=self.score if score is None else score,
            iou=self.iou if iou is None else iou,
            class_mask=class_mask,
            agnostic=self.agnostic if agnostic is None else agnostic,
        )

    def configure_for_evaluation(self) -> Self:
        """Return a copy with the threshold and candidate limit that validation and `evaluate` share."""
        return replace(self, score=EVALUATION_SCORE, max_candidates=MAX_EVALUATION_CANDIDATES)

    def select_detections(
        self, boxes: np.ndarray, scores: np.ndarray, input_size: int | tuple[int, int], width: int, height: int
    ) -> Detections:
        """Return the detections, by descending score, in pixels of a `width` x `height` image.

        Args:
            boxes: (K, 4) as (x0, y0, x1, y1), in pixels of the network's input.
            scores: (K, C).
            input_size: The network's input, as (width, height) or as the side of a square.
            width: The image's width.
            height: The image's height.
        """
        # The threshold is the only pass over all K x C scores.
        flat_indices = np.flatnonzero(scores > self.score)
        anchor_indices, class_ids = np.divmod(flat_indices, scores.shape[1])
        input_extent = np.array(input_size * 2 if isinstance(input_size, tuple) else input_size, np.float32)
        boxes = np.minimum(np.maximum(boxes[anchor_indices], 0), input_extent)
        is_valid = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
        if self.class_mask is not None:
            is_valid &= self.class_mask[class_ids]
        candidate_scores = scores[anchor_indices, class_ids]

        rows = np.flatnonzero(is_valid)
        if self.max_candidates is not None and len(rows) > self.max_candidates:
            rows = np.sort(rows[np.argpartition(-candidate_scores[rows], self.max_candidates)[: self.max_candidates]])
        nms_groups = np.zeros_like(rows) if self.agnostic else class_ids[rows]
        rows = rows[apply_nms(boxes[rows], candidate_scores[rows], nms_groups, self.iou)]
        image_extent = np.array([width, height, width, height], np.float32)
        return Detections(
            boxes[rows] / input_extent * image_extent, candidate_scores[rows], class_ids[rows], self.class_names
        )


def resolve_class_ids(classes: ClassSelector, class_names: Sequence[str]) -> list[int]:
    """Return the indices in `class_names` of a name, an id, a comma-separated string, or an iterable of names and ids.

    A string of digits is an id unless a class has that name.

    Raises:
        UsageError: A name or id is not among `class_names`.
    """
    items: list[object]
    if isinstance(classes, str):
        items = [classes] if classes in class_names else [name.strip() for name in classes.split(",") if name.strip()]
    elif isinstance(classes, np.ndarray):
        items = classes.ravel().tolist()
    else:
        items = list(classes) if isinstance(classes, Iterable) else [classes]

    class_ids = match_class_names([str(item) for item in items], class_names)
    index_by_digits = {str(index): index for index in range(len(class_names))}
    for position, item in enumerate(items):
        if not isinstance(item, str) or class_ids[position] < 0:
            class_ids[position] = index_by_digits.get(str(item), -1)
        if class_ids[position] < 0:
            raise UsageError(
                f"the model has no class {item!r}; it has the ids 0 to {len(class_names) - 1}: "
                f"{format_truncated_list(class_names, 100)}"
            )
    return class_ids
