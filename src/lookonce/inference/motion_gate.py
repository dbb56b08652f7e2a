"""Selects the video frames that differ enough from the last detected one to need the network."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from lookonce.media.video.frame import Frame

GRID_SIZE = (64, 36)  # columns and rows of the cells that are compared
SAMPLES_PER_CELL_SIDE = 4  # averaging 16 samples suppresses sensor noise
MIN_CELL_DIFFERENCE = 10  # in any color channel, out of 255
MAX_REUSE_SECONDS = 1.0


class MotionGate:
    """The state for one video."""

    def __init__(self) -> None:
        self._reference: Frame | None = None
        self._reference_cells: np.ndarray = np.empty(0)

    def needs_detection(self, frame: Frame) -> bool:
        """Return whether `frame` differs from the last frame for which this returned True, or that one is too old.

        The reference is not the previous frame, so slow motion accumulates until it exceeds the threshold.
        """
        samples = frame.resize_to_rgb((GRID_SIZE[0] * SAMPLES_PER_CELL_SIDE, GRID_SIZE[1] * SAMPLES_PER_CELL_SIDE))
        cells = cv2.resize(samples, GRID_SIZE, interpolation=cv2.INTER_AREA)
        reference = self._reference
        if (
            reference is not None
            and frame.time - reference.time < MAX_REUSE_SECONDS
            and (frame.width, frame.height) == (reference.width, reference.height)
            and cv2.norm(cells, self._reference_cells, cv2.NORM_INF) < MIN_CELL_DIFFERENCE
        ):
            return False
        self._reference = frame
        self._reference_cells = cells
        return True
