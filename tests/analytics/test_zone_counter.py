import numpy as np
import pytest

from lookonce import LookonceError, ObjectCounter, ZoneCounter
from tests.analytics.support import collect_events, make_result

INSIDE = (150, 150)
OUTSIDE = (50, 150)


@pytest.fixture
def zone():
    """An L shape, without the bottom right quadrant of its bounding box."""
    return ZoneCounter([(100, 100), (300, 100), (300, 200), (200, 200), (200, 300), (100, 300)], "hall")


@pytest.mark.parametrize(
    ("centers", "expected"),
    [
        ([OUTSIDE] * 5 + [INSIDE] * 20 + [OUTSIDE], [("enter", 5, None), ("exit", 25, 2)]),
        ([INSIDE] * 11, [("enter", 0, None), ("exit", 10, 1)]),
        ([INSIDE] * 11 + [None] * 100, [("enter", 0, None), ("exit", 10, 1)]),
        ([INSIDE] + [None] * 9 + [INSIDE], [("enter", 0, None), ("exit", 10, 1)]),
        ([(250, 250)] * 5, []),
    ],
    ids=["passes through", "video ends", "track ends", "occluded", "in the concavity"],
)
def test_paths(zone, centers, expected):
    assert [(event.event, event.frame, event.duration) for event in collect_events(zone, centers)] == expected
    assert not zone.occupancy


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_jitter_on_boundary_is_one_visit(zone, seed, stride):
    jitter = np.random.default_rng(seed).uniform(94, 106, 30)
    xs = [50, *jitter, *[150] * 10, *jitter, *[50] * 3]
    assert [event.event for event in collect_events(zone, [(x, 150) for x in xs], stride)] == ["enter", "exit"]


def test_dwell_statistics(zone):
    collect_events(zone, [INSIDE] * 10 + [OUTSIDE] * 5 + [INSIDE] * 30 + [OUTSIDE])
    assert zone.format_summary() == "hall: 2 entered (2 a); dwell time mean 2.0 s, max 3.0 s"


def test_counts_follow_voted_class(zone):
    objects = ObjectCounter()
    for frame, class_id in enumerate([0] * 10 + [1] * 10):
        for counter in (zone, objects):
            counter.update(make_result(frame, INSIDE, class_id))
    assert dict(zone.occupancy) == dict(zone.counts) == dict(objects.counts) == {"b": 1}


@pytest.mark.parametrize("points", [[], [(0, 0), (1, 1)], [(0, 0), (1, 1), (2, 2)], [1, 2, 3, 4, 5, 6], None])
def test_invalid_points(points):
    with pytest.raises(LookonceError):
        ZoneCounter(points)
