"""Counts the objects in a polygon, and measures their dwell time."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from lookonce.analytics.counter import (
    CONFIRMATION_SECONDS,
    HYSTERESIS_FRACTION,
    MIN_HYSTERESIS_PIXELS,
    Anchor,
    CountedTrack,
    RegionCounter,
    Timestamp,
)
from lookonce.analytics.events import Event
from lookonce.analytics.object_counter import move_count
from lookonce.core.detections import format_counts
from lookonce.core.errors import UsageError


@dataclass(slots=True)
class _Visit:
    entry_time: float
    label: str  # under which it is counted
    outside_since: Timestamp | None = None


class ZoneCounter(RegionCounter[_Visit]):
    """Counts the visits of tracks to a polygon.

    A visit starts in the first frame inside. It ends in the first frame outside, confirmed once the box is out by a
    fifth of its shorter side or for two seconds, or in the track's last frame. A box that jitters on the boundary
    therefore makes one visit.

    Args:
        points: The polygon's vertices in order, as (x, y) in pixels. It may be concave.
        name: The name in events and summaries.
        anchor: The point of a box that is tested: "center", or "bottom" for the middle of its bottom edge.

    Attributes:
        occupancy: The visits in progress by label, as a `collections.Counter`.
        counts: All visits by label, including those in progress.
        max_dwell_time: The longest completed visit in seconds, or None.

    Raises:
        UsageError: There are fewer than 3 or more than 1000 vertices, or they are collinear.
    """

    def __init__(self, points: ArrayLike, name: str = "zone", *, anchor: Anchor = "center") -> None:
        super().__init__(points, name, anchor)
        if len(self._points) < 3 or np.linalg.matrix_rank(self._points - self._points[0]) < 2:
            raise UsageError(f"{name}: a zone needs at least 3 points that are not on one line, got {points!r}")
        self._contour = self._points.astype(np.float32)
        self.occupancy = Counter[str]()
        self.counts = Counter[str]()
        self.max_dwell_time: float | None = None
        self._total_dwell_time = 0.0
        self._completed_visit_count = 0

    @property
    def mean_dwell_time(self) -> float | None:
        """The mean duration of the completed visits in seconds, or None."""
        return self._total_dwell_time / self._completed_visit_count if self._completed_visit_count else None

    def format_caption(self) -> str:
        return f"{self.name}: {self.occupancy.total()} inside, {self.counts.total()} entered"

    def format_summary(self) -> str:
        summary = f"{self.name}: {self.counts.total()} entered"
        if self.counts:
            summary += f" ({format_counts(self.counts)})"
        if self.mean_dwell_time is not None:
            summary += f"; dwell time mean {self.mean_dwell_time:.1f} s, max {self.max_dwell_time:.1f} s"
        return summary

    def _observe_track(self, track: CountedTrack[_Visit], box: list[float]) -> Event | None:
        visit = track.state
        # Positive inside. Only a visit in progress needs the distance; otherwise this is its sign.
        distance = cv2.pointPolygonTest(self._contour, self._get_anchor_point(box), visit is not None)
        if visit is None:
            if distance < 0:
                return None
            track.state = _Visit(track.last_seen.time, track.label)
            self.occupancy[track.label] += 1
            self.counts[track.label] += 1
            return Event(*track.last_seen, "enter", self.name, track.track_id, track.label)

        if visit.label != track.label:
            move_count(self.occupancy, visit.label, track.label)
            move_count(self.counts, visit.label, track.label)
            visit.label = track.label
        if distance >= 0:
            visit.outside_since = None
            return None
        visit.outside_since = visit.outside_since or track.last_seen
        margin = max(HYSTERESIS_FRACTION * min(box[2] - box[0], box[3] - box[1]), MIN_HYSTERESIS_PIXELS)
        if -distance > margin or track.last_seen.time - visit.outside_since.time >= CONFIRMATION_SECONDS:
            return self._close_track(track)
        return None

    def _close_track(self, track: CountedTrack[_Visit]) -> Event | None:
        visit = track.state
        if visit is None:
            return None
        track.state = None
        timestamp = visit.outside_since or track.last_seen
        duration = timestamp.time - visit.entry_time
        move_count(self.occupancy, visit.label, None)
        self._total_dwell_time += duration
        self._completed_visit_count += 1
        self.max_dwell_time = max(duration, self.max_dwell_time or 0)
        return Event(*timestamp, "exit", self.name, track.track_id, visit.label, duration=duration)
