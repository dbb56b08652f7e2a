import pickle

import pytest

from lookonce import LineCounter, ObjectCounter, Tracker, ZoneCounter
from tests.helpers import make_detections, require_shared_data


def count_video(detector, name, stride, *counters):
    for result in detector.stream(require_shared_data("video") / name, track=True, stride=stride):
        for counter in counters:
            counter.update(result)
    for counter in counters:
        counter.finish()


@pytest.mark.parametrize("stride", [1, 2])
def test_four_cars_cross_two_each_way(detector, stride):
    line = LineCounter((0, 216), (768, 216))
    zone = ZoneCounter([(0, 150), (768, 150), (768, 300), (0, 300)])
    objects = ObjectCounter()
    count_video(detector, "car-detection.mp4", stride, line, zone, objects)
    assert line.counts == {"down": {"car": 2}, "up": {"car": 2}}
    assert zone.counts == objects.counts == {"car": 4}


def test_six_people_pass_one_by_one(detector):
    objects = ObjectCounter()
    count_video(detector, "one-by-one-person-detection.mp4", 2, objects)
    assert objects.counts == {"person": 6}


def test_state_does_not_grow_with_track_count():
    tracker = Tracker()
    line = LineCounter((0, 100), (9000, 100))
    zone = ZoneCounter([(0, 50), (9000, 50), (9000, 150), (0, 150)])
    objects = ObjectCounter()
    state_sizes = []
    for track_index in range(200):
        x = track_index % 50 * 150
        for step in range(10):
            box = [x, 10 * step, x + 60, 10 * step + 100]
            result = tracker.update(make_detections([box], [0.9]), track_index + step / 10)
            for counter in (line, zone, objects):
                counter.update(result, track_index + step / 10)
        state_sizes.append(len(pickle.dumps([tracker, line, zone, objects])))
    assert line.counts["down"] == zone.counts == objects.counts == {"a": 200}
    assert state_sizes[-1] < 1.05 * state_sizes[10]
