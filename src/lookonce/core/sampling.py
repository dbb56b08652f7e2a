"""Deterministic subsets of a sequence."""

from collections.abc import Sequence

import numpy as np


def select_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Return up to `max_count` distinct, evenly spaced `items`, in order, from the first to the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(max_count, len(items)), dtype=int).tolist()]
