import numpy as np
import pytest

from lookonce.core.sampling import select_evenly


@pytest.mark.parametrize("item_count", [0, 1, 7, 23, 24, 47, 1000])
def test_selection_is_distinct_and_spans_the_sequence(item_count):
    items = list(range(item_count))
    selected = select_evenly(items, 24)
    assert len(set(selected)) == len(selected) == min(item_count, 24)
    assert selected[:1] + selected[-1:] == items[:1] + items[-1:]
    assert len(set(np.diff(selected))) <= 2
