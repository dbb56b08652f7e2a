"""A multi-object tracker based on ByteTrack (Zhang et al., 2022), with class voting and a variable time step."""

from dataclasses import replace
from typing import Any

import numpy as np

from lookonce.core.arguments import check_number
from lookonce.core.detections import Detections
from lookonce.core.errors import UsageError
from lookonce.tracking.association import build_observations, match_observations
from lookonce.tracking.track import Observation, Track, is_expired

DEFAULT_FRAME_RATE = 30  # for frames without timestamps
LOW_SCORE = 0.1  # detections from this score up to the tracker's `score` can continue a track, but not start one
# A track gets its id once it has this many consecutive detections, and their scores exceed `score` by this in total.
MIN_HIT_COUNT = 2
MIN_SCORE_MARGIN = 0.2


class Tracker:
    """Assigns each object one id across the frames of one sequence.

    Args:
        score: Only a detection above this score can start a track. Weaker ones can continue a track, so a detector's
            own threshold is best set to 0.1.
    """

    def __init__(self, score: float = 0.25) -> None:
        self.score = check_number("score", score, 0, 1)
        self._tracks: list[Track] = []
        self._frame_count = 0
        self._last_id = 0
        self._time = 0.0
        self._frame_size = (1, 1)

    def update[Tracked: Detections](self, result: Tracked, time: float | None = None) -> Tracked:
        """Process one frame, and return its detections that belong to a track. Call it for empty frames too.

        The returned result has `track_ids`, `frame` and `time`. Its classes are the tracks': each is the class with
        the highest sum of scores so far.

        Args:
            result: A Detector's result, or any Detections.
            time: The frame's time in seconds. The default is `result.time`, or else 30 frames per second.

        Raises:
            UsageError: `result` is not Detections, or `time` is not a number.
        """
        if not isinstance(result, Detections):
            raise UsageError(f"`result` must be a Result or Detections, got {type(result).__name__}")
        if time is None:
            time = getattr(result, "time", None)
        if time is None:
            time = self._time + 1 / DEFAULT_FRAME_RATE if self._frame_count else 0.0
        time = check_number("time", time)
        elapsed_seconds = max(time - self._time, 0)
        self._predict_tracks(elapsed_seconds, (getattr(result, "width", 1), getattr(result, "height", 1)))
        first_new_id = self._last_id + 1
        track_by_row = self._update_tracks(build_observations(result), elapsed_seconds)
        tracked_result = self._build_result(result, track_by_row, time, first_new_id)
        self._time = time
        self._frame_count += 1
        return tracked_result

    def _predict_tracks(self, elapsed_seconds: float, frame_size: tuple[int, int]) -> None:
        if frame_size != self._frame_size:
            self._tracks = [track for track in self._tracks if track.track_id]  # `first_box` is not scaled
            for track in self._tracks:
                track.motion.scale(frame_size[0] / self._frame_size[0], frame_size[1] / self._frame_size[1])
            self._frame_size = frame_size
        for track in self._tracks:
            track.motion.predict(elapsed_seconds)

    def _update_tracks(self, observations: list[Observation], elapsed_seconds: float) -> dict[int, Track]:
        """Continue, start, confirm and remove tracks. Return the observed tracks that have an id, by row."""
        matches = match_observations(observations, self._tracks, self.score)
        for track in self._tracks:
            track.missed_count += 1
            track.lost_seconds += elapsed_seconds
        track_by_row = {}
        for index, observation in enumerate(observations):
            if index in matches:
                track = matches[index]
                track.update(observation)
            elif observation.score > self.score:
                track = Track(observation)
                self._tracks.append(track)
            else:
                continue
            if not track.track_id and self._is_confirmed(track):
                self._last_id += 1
                track.track_id = self._last_id
            if track.track_id:
                track_by_row[observation.row] = track
        self._tracks = [
            track
            for track in self._tracks
            if not track.missed_count or (track.track_id and not is_expired(track.lost_seconds, track.missed_count))
        ]
        return track_by_row

    def _is_confirmed(self, track: Track) -> bool:
        """An object in the first frame is confirmed at once."""
        margin = track.score_sum - track.hit_count * self.score
        min_margin = min(MIN_SCORE_MARGIN, (1 - self.score) / 2)  # scores cannot exceed a high threshold by much
        return not self._frame_count or (track.hit_count >= MIN_HIT_COUNT and margin >= min_margin)

    def _build_result[Tracked: Detections](
        self, result: Tracked, track_by_row: dict[int, Track], time: float, first_new_id: int
    ) -> Tracked:
        rows = np.array(list(track_by_row), int)
        changes: dict[str, Any] = {
            "boxes": result.boxes.take(rows, 0),
            "scores": result.scores[rows],
            "class_ids": np.array([track.class_id for track in track_by_row.values()], int),
            "track_ids": np.array([track.track_id for track in track_by_row.values()], int),
        }
        if hasattr(result, "untracked"):  # a Result, which this package does not import
            new_tracks = [track for track in track_by_row.values() if track.track_id >= first_new_id]
            changes["first_boxes"] = {track.track_id: track.first_box for track in new_tracks}
            is_untracked = result.scores > self.score
            is_untracked[rows] &= result.class_ids[rows] != changes["class_ids"]
            columns = (result.boxes[is_untracked], result.scores[is_untracked], result.class_ids[is_untracked])
            frame = getattr(result, "frame", None)
            changes["untracked"] = Detections(*columns, result.classes)
            changes["frame"] = self._frame_count if frame is None else frame
            changes["time"] = time
        return replace(result, **changes)
