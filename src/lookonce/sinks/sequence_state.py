"""What is accumulated over one video or run of images: counts, events and trails."""

import copy
import logging
from collections import deque

import numpy as np

from lookonce.analytics.counter import RegionCounter
from lookonce.analytics.events import Event
from lookonce.analytics.object_counter import ObjectCounter
from lookonce.inference.result import Result
from lookonce.media.drawing import Overlay, get_regions
from lookonce.sinks.blur_regions import BlurRegions
from lookonce.sinks.config import OutputConfig

TRAIL_SECONDS = 2.0

log = logging.getLogger(__name__)


class SequenceState:
    """The state of the sequence that begins with `first_result`.

    Attributes:
        name: The sequence's name in summaries.
        counters: Its copies of the configured lines and zones.
        object_counter: Counts its tracks. None without tracking.
        events: The events of the latest call to `update` or `finish`.
        blur_regions: What to blur. None if no class is blurred.
    """

    def __init__(self, first_result: Result, config: OutputConfig, blurred_class_ids: list[int]) -> None:
        self.sequence = first_result.sequence
        self.is_video = first_result.video_frame is not None
        self.name = first_result.source if self.is_video else f"images from {first_result.source}"
        self.frame_count = 0
        self.counters = copy.deepcopy(list(config.counters))
        self.object_counter = None if first_result.track_ids is None else ObjectCounter()
        self.events: list[Event] = []
        self.blur_regions = BlurRegions(blurred_class_ids) if blurred_class_ids else None
        self._has_trails = bool(config.save or config.show) and first_result.track_ids is not None
        self._trails: dict[int, deque[tuple[float, float, float]]] = {}  # (time, x, y)
        for counter in self.counters:
            _warn_if_outside_frame(counter, first_result)

    @property
    def blur_boxes(self) -> np.ndarray | None:
        """The (n, 4) boxes to blur in the latest result, or None."""
        return self.blur_regions.boxes if self.blur_regions else None

    def update(self, result: Result) -> None:
        """Advance to `result`."""
        self.frame_count += 1
        self.events = [event for counter in self.counters for event in counter.update(result)]
        if self.object_counter:
            self.object_counter.update(result)
        if self._has_trails:
            self._update_trails(result)

    def finish(self) -> None:
        """Complete the crossings and visits that are in progress."""
        self.events = [event for counter in self.counters for event in counter.finish()]

    def build_overlay(self, result: Result) -> Overlay:
        """Return a snapshot of what to draw on the latest `result`, besides its detections."""
        track_ids = [] if result.track_ids is None else result.track_ids.tolist()
        trails = {track_id: np.array(self._trails[track_id])[:, 1:] for track_id in track_ids}
        return Overlay(get_regions(self.counters), trails, self.blur_boxes)

    def _update_trails(self, result: Result) -> None:
        assert result.track_ids is not None and result.time is not None
        for track_id, (x0, y0, x1, y1) in zip(result.track_ids.tolist(), result.boxes.tolist(), strict=True):
            self._trails.setdefault(track_id, deque()).append((result.time, (x0 + x1) / 2, (y0 + y1) / 2))
        for track_id, trail in list(self._trails.items()):
            while trail and trail[0][0] < result.time - TRAIL_SECONDS:
                trail.popleft()
            if not trail:
                del self._trails[track_id]


def _warn_if_outside_frame(counter: RegionCounter, result: Result) -> None:
    points = counter.points
    if (points.min(0) > (result.width, result.height)).any() or (points.max(0) < 0).any() or points.max() <= 1:
        message = "%s: %s is not within the %dx%d frame, and counts nothing; its coordinates must be in pixels"
        log.warning(message, result.source, counter.name, result.width, result.height)
