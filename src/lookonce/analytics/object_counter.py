"""Counts the distinct objects in a video."""

from collections import Counter

from lookonce.analytics.counter import CountedTrack, TrackCounter


class ObjectCounter(TrackCounter[str]):
    """Counts each track once, under its latest label.

    Attributes:
        counts: The number of tracks by label, as a `collections.Counter`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.counts = Counter[str]()

    def _observe_track(self, track: CountedTrack[str], box: list[float]) -> None:
        if track.state != track.label:  # the state is the label under which the track is counted
            move_count(self.counts, track.state, track.label)
            track.state = track.label


def move_count(counts: Counter[str], old_label: str | None, new_label: str | None) -> None:
    """Decrement `old_label` and increment `new_label`, skipping None. A label whose count reaches 0 is removed."""
    if new_label is not None:
        counts[new_label] += 1
    if old_label is not None:
        counts[old_label] -= 1
        if counts[old_label] <= 0:
            del counts[old_label]
