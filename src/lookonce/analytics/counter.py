"""The base classes of the counters: per-track state, its expiry, and the geometry of a line or zone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lookonce.analytics.events import Event
from lookonce.core.arguments import check_number
from lookonce.core.detections import Detections
from lookonce.core.errors import UsageError
from lookonce.tracking.byte_track import DEFAULT_FRAME_RATE
from lookonce.tracking.track import is_expired

MAX_COORDINATE = 1_000_000  # pixels
MAX_POINT_COUNT = 1000
TIME_TOLERANCE_SECONDS = 1e-4
# A box must pass a boundary by this fraction of its own extent, so that jitter on the boundary is counted once.
HYSTERESIS_FRACTION = 0.2
MIN_HYSTERESIS_PIXELS = 4.0
CONFIRMATION_SECONDS = 2.0  # for a box that stays past a boundary, but within the hysteresis margin

type Anchor = Literal["center", "bottom"]


class Timestamp(NamedTuple):
    source: str
    frame: int
    time: float


@dataclass(slots=True)
class CountedTrack[State]:
    """What a counter holds for one live track. `state` is None until the counter sets it."""

    track_id: int
    label: str
    last_seen: Timestamp
    last_update_index: int
    state: State | None = None


class TrackCounter[State](ABC):
    """Follows the tracks of one sequence at a time, and discards each after the tracker has, so memory is bounded."""

    def __init__(self) -> None:
        self._tracks: dict[int, CountedTrack[State]] = {}  # least recently seen first
        self._update_index = -1
        self._time = -np.inf
        self._sequence = 0

    def update(self, result: Detections, time: float | None = None) -> list[Event]:
        """Process one frame, and return its new events. Call it for every frame, including the empty ones.

        Args:
            result: A tracked result, from `Tracker.update` or `Detector.stream(track=True)`.
            time: The frame's time in seconds. The default is `result.time`, or else 30 frames per second.

        Raises:
            UsageError: `result` has no track ids, or the results of several live sources are mixed.
        """
        if not isinstance(result, Detections) or result.track_ids is None:
            raise UsageError("`result` has no track ids: use Tracker.update or Detector.stream(..., track=True)")
        sequence = getattr(result, "sequence", 0)
        if time is None:
            time = getattr(result, "time", None)
        time = (self._update_index + 1) / DEFAULT_FRAME_RATE if time is None else check_number("time", time)
        if sequence < self._sequence and self._update_index >= 0 and getattr(result, "frame", 0):
            raise UsageError("the results of several sources are interleaved: use one counter per `result.sequence`")
        events = self.finish() if sequence != self._sequence or time < self._time else []
        self._sequence = sequence
        self._time = time
        self._update_index += 1
        frame = getattr(result, "frame", None)
        timestamp = Timestamp(getattr(result, "source", ""), self._update_index if frame is None else frame, time)

        tracks = self._tracks
        boxes = self._convert_boxes(result.boxes, result)
        for track_id, class_id, box in zip(result.track_ids.tolist(), result.class_ids.tolist(), boxes, strict=True):
            label = result.classes[class_id]
            track = tracks.pop(track_id, None)
            if track is None:
                track = CountedTrack(track_id, label, timestamp, self._update_index)
                if first_box := (getattr(result, "first_boxes", None) or {}).get(track_id):
                    self._start_track(track, self._convert_boxes(np.array([first_box]), result)[0])
            tracks[track_id] = track
            track.label = label
            track.last_seen = timestamp
            track.last_update_index = self._update_index
            if event := self._observe_track(track, box):
                events.append(event)

        while tracks:
            track = next(iter(tracks.values()))
            # The tracker sums time steps. The tolerance keeps its rounding from ending a track here first.
            lost_seconds = time - track.last_seen.time - TIME_TOLERANCE_SECONDS
            if not is_expired(lost_seconds, self._update_index - track.last_update_index):
                break
            if event := self._close_track(tracks.pop(track.track_id)):
                events.append(event)
        return events

    def finish(self) -> list[Event]:
        """End all tracks, and return the events that this completes. Call it after a sequence's last frame."""
        events = [event for track in self._tracks.values() if (event := self._close_track(track))]
        self._tracks.clear()
        return events

    def _convert_boxes(self, boxes: np.ndarray, result: Detections) -> list[list[float]]:
        """Convert (N, 4) boxes in the frame of `result` to the counter's coordinates."""
        return boxes.tolist()

    def _start_track(self, track: CountedTrack[State], first_box: list[float]) -> None:
        """Handle the box in which a new track's object appeared, some frames before it got an id."""
        return

    @abstractmethod
    def _observe_track(self, track: CountedTrack[State], box: list[float]) -> Event | None:
        """Handle a track's box in the current frame."""

    def _close_track(self, track: CountedTrack[State]) -> Event | None:
        """Handle the end of a track."""
        return None


class RegionCounter[State](TrackCounter[State]):
    """A counter with a name and a geometry. If the frame size changes, the geometry is scaled with it."""

    def __init__(self, points: ArrayLike, name: str, anchor: Anchor) -> None:
        super().__init__()
        if anchor not in ("center", "bottom"):
            raise UsageError(f"`anchor` must be 'center' or 'bottom', got {anchor!r}")
        try:
            self._points = np.array(points, float)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{name}: expected points as (x, y) pairs, got {points!r}") from error
        if self._points.ndim != 2 or self._points.shape[1] != 2 or not (np.abs(self._points) <= MAX_COORDINATE).all():
            raise UsageError(f"{name}: expected points as (x, y) pairs within {MAX_COORDINATE} pixels, got {points!r}")
        if len(self._points) > MAX_POINT_COUNT:
            raise UsageError(f"{name}: {len(self._points)} points exceed the limit of {MAX_POINT_COUNT}")
        self.name = str(name)
        self._anchor_fraction = 0.5 if anchor == "center" else 1.0
        self._first_frame_size: tuple[int, int] | None = None
        self._frame_size: tuple[int, int] | None = None

    @property
    def points(self) -> np.ndarray:
        """(N, 2) as (x, y), in pixels of the latest frame."""
        if self._frame_size is None or self._first_frame_size is None:
            return self._points.copy()
        return self._points * self._frame_size / self._first_frame_size

    @abstractmethod
    def format_caption(self) -> str:
        """Return a short text with the name and the current totals, to draw on a frame."""

    @abstractmethod
    def format_summary(self) -> str:
        """Return one line with the name and the counts by class."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.format_summary()}>"

    def finish(self) -> list[Event]:
        """End all tracks, and return the events that this completes. Call it after a sequence's last frame."""
        self._frame_size = None  # the points are in the pixels of each sequence's first frame
        self._first_frame_size = None
        return super().finish()

    def _convert_boxes(self, boxes: np.ndarray, result: Detections) -> list[list[float]]:
        """Return the boxes in pixels of the sequence's first frame."""
        self._frame_size = (getattr(result, "width", 1), getattr(result, "height", 1))
        self._first_frame_size = self._first_frame_size or self._frame_size
        if self._frame_size == self._first_frame_size:
            return boxes.tolist()
        return (boxes * (self._first_frame_size * 2) / (self._frame_size * 2)).tolist()

    def _get_anchor_point(self, box: list[float]) -> tuple[float, float]:
        x0, y0, x1, y1 = box
        return (x0 + x1) / 2, y0 + self._anchor_fraction * (y1 - y0)
