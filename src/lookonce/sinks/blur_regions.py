"""Selects the boxes to blur in one sequence."""

from collections.abc import Sequence

import numpy as np

from lookonce.core.boxes import compute_ioa
from lookonce.inference.result import Result

HOLD_SECONDS = 1.0
MIN_COVERED_FRACTION = 0.7  # of an earlier box, for a current box to replace it


class BlurRegions:
    """In a video, a box stays for HOLD_SECONDS after its last detection, so that a missed frame reveals nothing.

    Attributes:
        boxes: (n, 4) for the latest result. Each update makes a new array, so another thread can draw this one.
    """

    def __init__(self, class_ids: Sequence[int]) -> None:
        self.boxes = np.empty((0, 4))
        self._class_ids = class_ids
        self._detection_times = np.empty(0)

    def update(self, result: Result) -> None:
        """Advance to `result`. Its detections without a track id are blurred too."""
        groups = [result] if result.untracked is None else [result, result.untracked]
        boxes = np.vstack([group.boxes[np.isin(group.class_ids, self._class_ids)] for group in groups])
        if result.video_frame is None or result.time is None:
            self.boxes = boxes
            return
        is_held = result.time - self._detection_times <= HOLD_SECONDS
        is_held &= ~(compute_ioa(self.boxes[:, None], boxes) >= MIN_COVERED_FRACTION).any(1)
        self.boxes = np.vstack([self.boxes[is_held], boxes])
        self._detection_times = np.append(self._detection_times[is_held], np.full(len(boxes), result.time))
