import numpy as np
import pytest

from lookonce import LookonceError, Result, Tracker
from tests.helpers import make_detections


def make_box(x, y=0):
    return [x, y, x + 40, y + 80]


def test_ids_persist_through_crossing_occlusion_and_uneven_times():
    rng = np.random.default_rng(0)
    tracker = Tracker()
    ids = {"rightward": set(), "leftward": set()}
    for time in np.cumsum(rng.uniform(0.01, 0.1, 80)):
        boxes = {"rightward": make_box(100 * time), "leftward": make_box(400 - 100 * time, 10)}
        if 1.7 < time < 2.3:
            del boxes["leftward"]
        result = tracker.update(make_detections(list(boxes.values()), [0.9] * len(boxes)), time)
        for name, track_id in zip(boxes, result.track_ids, strict=True):
            ids[name].add(track_id)
    assert ids == {"rightward": {1}, "leftward": {2}}


def test_low_scores_continue_tracks_but_start_none():
    tracker = Tracker()
    tracker.update(make_detections([make_box(0)], [0.9]))
    for frame in range(1, 60):
        assert tracker.update(make_detections([make_box(frame), make_box(300)], [0.15, 0.15])).track_ids.tolist() == [1]


def test_single_detection_gets_no_id_and_expired_track_gets_new_id():
    tracker = Tracker()
    present = make_detections([make_box(0)], [0.9])
    absent = make_detections([], [])
    frames = [absent, present, absent, present, present, *[absent] * 100, present, present]
    ids = [tracker.update(frame).track_ids.tolist() for frame in frames]
    assert ids == [[]] * 4 + [[1]] + [[]] * 101 + [[2]]


def test_class_is_voted():
    tracker = Tracker()
    class_ids = [1, 0, 0, 0, 1, 0, 1]
    results = [tracker.update(make_detections([make_box(x)], [0.5 + x / 100], [c])) for x, c in enumerate(class_ids)]
    assert [result.track_ids.tolist() for result in results] == [[1]] * 7
    assert [result.labels[0] for result in results] == list("baaaaaa")


def test_object_with_two_classes_is_one_track():
    tracker = Tracker()
    for x in range(5):
        result = tracker.update(make_detections([make_box(x), make_box(x + 1)], [0.8, 0.6], [1, 0]))
        assert (result.track_ids.tolist(), result.labels) == ([1], ["b"])


def test_overlapping_objects_of_different_classes_are_two_tracks():
    """A rider and a bicycle."""
    tracker = Tracker()
    for x in range(0, 50, 5):
        result = tracker.update(make_detections([make_box(x), make_box(x, 30)], [0.8, 0.6], [1, 0]))
        assert (result.track_ids.tolist(), result.labels) == ([1, 2], ["b", "a"])


@pytest.mark.parametrize("intervals", [(1 / 30, 1 / 3), (1 / 5, 1 / 60)])
def test_id_persists_through_frame_rate_change(intervals):
    tracker = Tracker()
    for time in np.cumsum(np.repeat(intervals, 20)):
        assert tracker.update(make_detections([make_box(150 * time)], [0.9]), time).track_ids.tolist() == [1]


def test_ids_persist_through_frame_size_change():
    tracker = Tracker()
    for frame, scale in enumerate([1] * 5 + [3] * 5 + [0.5] * 5):
        detections = make_detections(np.multiply([make_box(100 + 3 * frame), make_box(300)], scale), [0.9, 0.8])
        result = Result(**vars(detections), source="camera", width=640 * scale, height=480 * scale, image=b"")
        result = tracker.update(result)
        assert (result.track_ids.tolist(), result.frame) == ([1, 2], frame)


@pytest.mark.parametrize("seed", range(5))
def test_random_input_gives_unique_ids_and_input_boxes(seed):
    rng = np.random.default_rng(seed)
    tracker = Tracker()
    for time in np.cumsum(rng.choice([0, 0.03, 0.5, -0.1, 1000], 100)):
        count = rng.integers(0, 8)
        boxes = [make_box(*point) for point in rng.integers(0, 100, (count, 2))]
        result = tracker.update(make_detections(boxes, rng.random(count), rng.integers(0, 2, count)), time)
        assert len(set(result.track_ids)) == len(result)
        assert all(box in boxes for box in result.boxes.tolist())


@pytest.mark.parametrize("arguments", [(np.zeros((2, 4)),), ([],), (make_detections([], []), "now")])
def test_invalid_argument_raises_library_error(arguments):
    with pytest.raises(LookonceError):
        Tracker().update(*arguments)


def test_weak_object_needs_more_detections_for_an_id():
    tracker = Tracker()
    tracker.update(make_detections([], []))
    frame = make_detections([make_box(0), make_box(100)], [0.4, 0.31])
    assert [len(tracker.update(frame)) for _ in range(4)] == [0, 1, 1, 2]


def test_untracked_has_new_and_outvoted_detections():
    tracker = Tracker()
    for detections in (
        make_detections([make_box(0), make_box(100)], [0.9, 0.9], [0, 0]),
        make_detections([make_box(x) for x in (0, 100, 200, 300)], [0.9, 0.5, 0.9, 0.15], [0, 1, 0, 0]),
    ):
        result = tracker.update(Result(**vars(detections), source="camera", width=640, height=480, image=b""))
    assert result.labels == ["a", "a"]
    assert (result.untracked.boxes[:, 0].tolist(), result.untracked.labels) == ([100, 200], ["b", "a"])
