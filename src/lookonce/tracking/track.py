"""The state of one tracked object, and the detection that updates it."""

from typing import NamedTuple

from lookonce.tracking.kalman_filter import KalmanFilter

# A lost track is removed once it exceeds both limits.
MAX_LOST_SECONDS = 1.0
MIN_LOST_FRAMES = 2


class Observation(NamedTuple):
    """One object in one frame."""

    row: int  # in the frame's Detections
    box: list[float]  # (x0, y0, x1, y1)
    score: float
    class_scores: dict[int, float]  # by class id; several if the detector reported the object under several classes


class Track:
    """One object, over the frames in which it was observed.

    Attributes:
        track_id: From 1, or 0 while the track is tentative.
        class_id: The class with the highest sum of scores.
        first_box: The first observation's box.
        hit_count: The number of observations.
        score_sum: The sum of their scores.
        missed_count: The number of frames since the latest observation.
        lost_seconds: The time since the latest observation.
    """

    def __init__(self, observation: Observation) -> None:
        self.motion = KalmanFilter(observation.box)
        self.track_id = 0
        self.first_box = observation.box
        self.class_id = next(iter(observation.class_scores))
        self.votes = dict(observation.class_scores)
        self.hit_count = 1
        self.score_sum = observation.score
        self.missed_count = 0
        self.lost_seconds = 0.0

    def update(self, observation: Observation) -> None:
        """Add an observation in the current frame."""
        self.motion.correct(observation.box)
        votes = self.votes
        for class_id, score in observation.class_scores.items():
            votes[class_id] = votes.get(class_id, 0) + score
            if votes[class_id] > votes[self.class_id]:
                self.class_id = class_id
        self.hit_count += 1
        self.score_sum += observation.score
        self.missed_count = 0
        self.lost_seconds = 0.0


def is_expired(lost_seconds: float, missed_count: int) -> bool:
    """Return whether a track ends after it has had no observation for this time and number of frames."""
    return lost_seconds > MAX_LOST_SECONDS and missed_count >= MIN_LOST_FRAMES
