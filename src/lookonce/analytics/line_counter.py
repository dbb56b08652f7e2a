"""Counts the objects that cross a line segment, by direction and class."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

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
from lookonce.core.detections import format_counts
from lookonce.core.errors import UsageError

SETTLED_FRACTION = 0.04  # the smaller hysteresis margin that a box must exceed for CONFIRMATION_SECONDS


@dataclass(slots=True)
class _LineState:
    distance: float  # signed, from the line: positive is below it or to its right
    offset: float  # along the line, from its first end
    origin_sign: float  # the side on which the track started, or last passed the hysteresis margin
    unsettled_time: float  # the latest time at which it changed side, or was within the smaller margin
    has_left_margin: bool = False
    crossing: Timestamp | None = None  # the latest change of side, if it went through the segment


class LineCounter(RegionCounter[_LineState]):
    """Counts the tracks that cross the segment from `start` to `end`.

    A crossing is confirmed when the box has passed the line by a fifth of its extent, has stayed clear of it on the far
    side for two seconds, or its track ends there. A box that jitters on the line therefore counts once.

    Args:
        start: One end, as (x, y) in pixels. The order of the ends does not matter.
        end: The other end.
        name: The name in events and summaries.
        anchor: The point of a box that is tested: "center", or "bottom" for the middle of its bottom edge.

    Attributes:
        counts: A `collections.Counter` of labels for each direction, as in `counts["down"]["car"]`. The directions
            are "down" and "up", or "right" and "left" for a line that is steeper than 45 degrees.

    Raises:
        UsageError: The ends are not two different (x, y) pairs.
    """

    def __init__(
        self, start: Sequence[float], end: Sequence[float], name: str = "line", *, anchor: Anchor = "center"
    ) -> None:
        super().__init__([start, end], name, anchor)
        self._start = self._points[0].tolist()
        delta_x, delta_y = (self._points[1] - self._points[0]).tolist()
        self._length = math.hypot(delta_x, delta_y)
        if not self._length:
            raise UsageError(f"{name}: the two ends of a line must differ, got {start} twice")
        self._tangent = (delta_x / self._length, delta_y / self._length)
        is_horizontal = abs(delta_x) >= abs(delta_y)
        normal_sign = math.copysign(1, delta_x if is_horizontal else -delta_y)
        self._normal = (-self._tangent[1] * normal_sign, self._tangent[0] * normal_sign)
        self._directions = ("down", "up") if is_horizontal else ("right", "left")
        self.counts = {direction: Counter[str]() for direction in self._directions}

    def format_caption(self) -> str:
        totals = ", ".join(f"{counts.total()} {direction}" for direction, counts in self.counts.items())
        return f"{self.name}: {totals}"

    def format_summary(self) -> str:
        totals = [
            f"{counts.total()} {direction}" + (f" ({format_counts(counts)})" if counts else "")
            for direction, counts in self.counts.items()
        ]
        return f"{self.name}: {', '.join(totals)}"

    def _start_track(self, track: CountedTrack[_LineState], first_box: list[float]) -> None:
        self._observe_track(track, first_box)

    def _observe_track(self, track: CountedTrack[_LineState], box: list[float]) -> Event | None:
        x, y = self._get_anchor_point(box)
        x -= self._start[0]
        y -= self._start[1]
        normal_x, normal_y = self._normal
        distance = x * normal_x + y * normal_y
        offset = x * self._tangent[0] + y * self._tangent[1]
        sign = 1 if distance > 0 else -1
        time = track.last_seen.time
        state = track.state = track.state or _LineState(distance, offset, sign, time)

        if (distance > 0) != (state.distance > 0):
            crossing_offset = state.offset + (offset - state.offset) * state.distance / (state.distance - distance)
            state.crossing = track.last_seen if 0 <= crossing_offset <= self._length else None
            state.unsettled_time = time
        state.distance = distance
        state.offset = offset

        extent = (box[2] - box[0]) * abs(normal_x) + (box[3] - box[1]) * abs(normal_y)
        if abs(distance) <= MIN_HYSTERESIS_PIXELS or abs(distance) <= SETTLED_FRACTION * extent:
            state.unsettled_time = time
            return None
        if abs(distance) <= HYSTERESIS_FRACTION * extent and time - state.unsettled_time < CONFIRMATION_SECONDS:
            return None
        state.has_left_margin = True
        return None if sign == state.origin_sign else self._confirm_crossing(track, state)

    def _close_track(self, track: CountedTrack[_LineState]) -> Event | None:
        state = track.state
        if state and state.has_left_margin and (state.distance > 0) != (state.origin_sign > 0):
            return self._confirm_crossing(track, state)
        return None

    def _confirm_crossing(self, track: CountedTrack[_LineState], state: _LineState) -> Event | None:
        state.origin_sign = -state.origin_sign
        if state.crossing is None:  # it passed beyond an end of the segment
            return None
        direction = self._directions[0 if state.origin_sign > 0 else 1]
        self.counts[direction][track.label] += 1
        return Event(*state.crossing, "cross", self.name, track.track_id, track.label, direction)
