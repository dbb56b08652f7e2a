import json

import numpy as np
import pytest

from lookonce import Detections, LookonceError
from tests.helpers import make_detections

DETECTIONS = make_detections([[0, 0, 4, 2], [10, 10, 20, 30], [1, 1, 2, 2]], [0.9, 0.6, 0.3], [0, 1, 1])


def test_labels_compare_as_column():
    labels = DETECTIONS.labels
    assert DETECTIONS[(labels == "b") & (DETECTIONS.scores > 0.5)].boxes.tolist() == [[10, 10, 20, 30]]
    assert (labels != "b").tolist() == [True, False, False]
    assert np.isin(labels, ["a", "c"]).tolist() == [True, False, False]
    assert labels[DETECTIONS.scores < 0.7] == ["b", "b"]
    empty = DETECTIONS[:0]
    assert len(empty[(empty.labels == "a") & (empty.scores > 0.5)]) == 0


def test_labels_remain_a_list():
    labels = DETECTIONS.labels
    assert labels == ["a", "b", "b"]
    assert (labels.count("b"), labels[-1], labels[:1], "a" in labels) == (2, "b", ["a"], True)
    assert json.dumps(labels) == '["a", "b", "b"]'


@pytest.mark.parametrize(("index", "expected"), [(-1, [2]), (slice(1, None), [1, 2]), ([2, 0], [2, 0]), ([], [])])
def test_indexing(index, expected):
    assert DETECTIONS[index].scores.tolist() == DETECTIONS.scores[expected].tolist()


@pytest.mark.parametrize("index", [False, "a", 0.5])
def test_scalar_that_is_not_an_index_is_an_error(index):
    with pytest.raises(LookonceError, match="mask"):
        DETECTIONS[index]


def test_derived_columns_and_repr():
    assert DETECTIONS.xywh[1].tolist() == [15, 20, 10, 20]
    assert DETECTIONS.area.tolist() == [8, 200, 1]
    assert repr(DETECTIONS) == "<Detections: 2 b, 1 a>"


def test_columns_must_have_equal_length():
    with pytest.raises(LookonceError, match=r"\(N, 4\)"):
        Detections(np.zeros((2, 4)), np.zeros(3), np.zeros(2, int), ["a"])
