"""Converts a frame's detections to observations, and assigns these to tracks."""

from collections.abc import Sequence

from lookonce.core.detections import Detections
from lookonce.tracking.box_index import BoxIndex
from lookonce.tracking.track import Observation, Track

DUPLICATE_IOU = 0.7  # detections of different classes that overlap more than this are one object
CLASS_MISMATCH_PENALTY = 0.2  # added to the minimum IoU if the track has no vote for the observation's classes
# Unless a track is lost, both boxes are enlarged by a part of its uncertainty, so that fast objects still overlap.
BUFFER_DEVIATIONS = 0.75
MAX_BUFFER_FRACTION = 0.5

# (a track's state, whether the score is high) -> (the minimum IoU, the weight of the IoU above that minimum).
# The weights replace ByteTrack's successive rounds of matching. Other combinations never match.
_MATCH_RULES = {
    ("active", True): (0.2, 1.0),
    ("lost", True): (0.2, 0.5),
    ("active", False): (0.5, 0.2),
    ("tentative", True): (0.35, 0.1),
}
_MIN_IOU = min(min_iou for min_iou, _ in _MATCH_RULES.values())


def build_observations(detections: Detections) -> list[Observation]:
    """Return one observation per object, in row order. Duplicates under other classes become `class_scores`."""
    class_ids = detections.class_ids.tolist()
    rows = zip(detections.boxes.tolist(), detections.scores.tolist(), class_ids, strict=True)
    observations = [Observation(row, box, score, {class_id: score}) for row, (box, score, class_id) in enumerate(rows)]
    if len(set(class_ids)) < 2:
        return observations
    box_index = BoxIndex([observation.box for observation in observations])
    merged_rows = set()
    for observation in sorted(observations, key=lambda observation: -observation.score):
        if observation.row in merged_rows:
            continue
        for row, _ in box_index.find_overlaps(observation.box, DUPLICATE_IOU):
            if class_ids[row] != class_ids[observation.row] and row not in merged_rows:
                observation.class_scores.setdefault(class_ids[row], observations[row].score)
                merged_rows.add(row)
    return [observation for observation in observations if observation.row not in merged_rows]


def match_observations(
    observations: Sequence[Observation], tracks: Sequence[Track], high_score_threshold: float
) -> dict[int, Track]:
    """Return the track of each matched observation, by its index. Pairs are matched greedily, by weighted IoU."""
    box_index = BoxIndex([observation.box for observation in observations])
    candidates = []
    for track_index, track in enumerate(tracks):
        state = "lost" if track.missed_count else "active" if track.track_id else "tentative"
        deviation = 0 if track.missed_count else track.motion.position_deviation
        buffer_fraction = min(BUFFER_DEVIATIONS * deviation, MAX_BUFFER_FRACTION)
        for index, iou in box_index.find_overlaps(track.motion.box, _MIN_IOU, buffer_fraction):
            observation = observations[index]
            min_iou, weight = _MATCH_RULES.get((state, observation.score > high_score_threshold), (0, 0))
            if track.votes.keys().isdisjoint(observation.class_scores):
                min_iou += CLASS_MISMATCH_PENALTY
            if (gain := (iou - min_iou) * weight * observation.score) > 0:
                candidates.append((-gain, track_index, index))

    matches: dict[int, Track] = {}
    matched_track_indices = set()
    for _, track_index, index in sorted(candidates):
        if index not in matches and track_index not in matched_track_indices:
            matches[index] = tracks[track_index]
            matched_track_indices.add(track_index)
    return matches
