import numpy as np
import pytest

from lookonce import LineCounter, LookonceError, Tracker
from tests.analytics.support import collect_events, make_result
from tests.helpers import make_detections


@pytest.fixture
def line():
    return LineCounter((50, 100), (150, 100), "gate")


def test_event_has_frame_of_crossing(line):
    [event] = collect_events(line, [(100, y) for y in range(52, 150, 5)])
    assert list(event.to_row().values()) == ["clip", 10, 1.0, "cross", "gate", 1, "a", "down", None]
    assert line.counts == {"down": {"a": 1}, "up": {}}
    assert line.format_summary() == "gate: 1 down (1 a), 0 up"


@pytest.mark.parametrize(
    ("ends", "path", "expected"),
    [
        ([(0, 100), (200, 120)], [(100, 200), (100, 0)], "up"),
        ([(100, 0), (120, 200)], [(0, 100), (200, 100)], "right"),
        ([(100, 0), (100, 200)], [(200, 100), (0, 100)], "left"),
    ],
)
def test_direction_is_independent_of_end_order(ends, path, expected):
    for start, end in (ends, ends[::-1]):
        assert [event.direction for event in collect_events(LineCounter(start, end), path)] == [expected]


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_jitter_on_line_counts_once(line, seed, stride):
    jitter = np.random.default_rng(seed).uniform(94, 106, 60)
    ys = [*range(50, 95, 5), *jitter, *range(110, 150, 5)]
    assert [event.direction for event in collect_events(line, [(100, y) for y in ys], stride)] == ["down"]


@pytest.mark.parametrize(
    ("centers", "expected"),
    [
        ([(100, 50), (100, 150), (100, 50)], ["down", "up"]),
        ([(100, 50), (100, 104), (100, 50)], []),
        ([(100, 50), (100, 104)], ["down"]),
        ([(100, 97), (100, 103)] * 9, []),
        ([(200, 50), (200, 150), (100, 150)], []),
        ([(200, 50), (200, 150), (100, 150), (100, 50)], ["up"]),
        ([(100, 50), *[None] * 8, (100, 150)], ["down"]),
    ],
    ids=["round trip", "turns back", "ends just past", "parked", "beside", "around an end", "occluded"],
)
def test_paths(line, centers, expected):
    assert [event.direction for event in collect_events(line, centers)] == expected


def test_crossing_is_confirmed_when_object_stops_past_line(line):
    ys = [50, *[106] * 30, 50]
    events = [(frame, event) for frame, y in enumerate(ys) for event in line.update(make_result(frame, (100, y)))]
    assert [(frame, event.frame, event.direction) for frame, event in events] == [(21, 1, "down"), (31, 31, "up")]


def test_crossing_before_track_has_id_is_counted(line):
    tracker = Tracker()
    for frame, center in enumerate([None, (100, 95), (100, 105), (100, 115)]):
        line.update(tracker.update(make_result(frame, center)))
    assert line.counts["down"] == {"a": 1}


def test_bottom_anchor():
    line = LineCounter((0, 100), (200, 100), anchor="bottom")
    assert len(collect_events(line, [(100, 50), (100, 95)])) == 1


def test_line_scales_with_frame_size(line):
    results = [make_result(0, (100, 60)), make_result(1, (100, 70), scale=2), make_result(2, (100, 130), scale=2)]
    assert [len(line.update(result)) for result in results] == [0, 0, 1]
    assert line.points.tolist() == [[100, 200], [300, 200]]


def test_track_ids_of_different_sequences_are_unrelated(line):
    assert line.update(make_result(0, (100, 50))) + line.update(make_result(0, (100, 150), sequence=1)) == []
    with pytest.raises(LookonceError, match="one counter per"):
        line.update(make_result(1, (100, 50)))


@pytest.mark.parametrize("ends", [((1, 1), (1, 1)), (1, 2), ((0, 0), (1, 2, 3)), ((0, 0), (np.nan, 1)), ("a", "b")])
def test_invalid_ends(ends):
    with pytest.raises(LookonceError):
        LineCounter(*ends)


def test_untracked_result_is_an_error(line):
    with pytest.raises(LookonceError, match="track=True"):
        line.update(make_detections([], []))
