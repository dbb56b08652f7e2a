"""A run's progress from 0 to 1 and its validation times, by images or by the clock. Both hold across restarts."""

import math
import time
from abc import ABC, abstractmethod

from lookonce.training.history import History

MAX_VALIDATION_COUNT = 10
MAX_VALIDATION_TIME_FRACTION = 0.08
LAST_VALIDATION_PROGRESS = 0.95  # of a timed run, apart from the final validation


class RunClock:
    """The seconds that a run has used. The setup counts once: a restart does not shorten the training.

    Args:
        history: The run's state before the first step of this process. A new run's setup time is written to it.
        start_time: The time.monotonic() at which the setup began.
    """

    def __init__(self, history: History, start_time: float) -> None:
        if not history.images_seen:
            history.setup_seconds = history.seconds = time.monotonic() - start_time
        self._start_time = time.monotonic() - history.seconds

    def get_seconds(self) -> float:
        """Return the seconds used so far."""
        return time.monotonic() - self._start_time


class Schedule(ABC):
    """Reads a History, and keeps no state of its own."""

    @abstractmethod
    def compute_progress(self, history: History) -> float:
        """Return the completed fraction of the run. It is 1 or more at the end."""

    @abstractmethod
    def is_validation_due(self, history: History) -> bool:
        """Return whether to validate now, before the end of the run."""


class ImageSchedule(Schedule):
    """Ends after `total_images`, rounded up to whole steps of `global_batch_size` images."""

    def __init__(self, total_images: float, global_batch_size: int) -> None:
        self._total_images = total_images
        self._global_batch_size = global_batch_size

    def compute_progress(self, history: History) -> float:
        remaining_steps = math.ceil((self._total_images - history.images_seen) / self._global_batch_size)
        return history.images_seen / (history.images_seen + max(remaining_steps, 0) * self._global_batch_size)

    def is_validation_due(self, history: History) -> bool:
        interval = max(self._total_images / MAX_VALIDATION_COUNT, history.images)
        return has_crossed_multiple(history.images_seen, self._global_batch_size, interval)


class TimeSchedule(Schedule):
    """Ends so that the final validation, and `export_seconds` after it, fit into `minutes`."""

    def __init__(self, minutes: float, export_seconds: float, validation_image_count: int) -> None:
        self._total_seconds = 60 * minutes
        self._export_seconds = export_seconds
        self._validation_image_count = validation_image_count

    def compute_progress(self, history: History) -> float:
        end_seconds = self._total_seconds - self._export_seconds - self._estimate_validation_seconds(history)
        return (history.seconds - history.setup_seconds) / max(end_seconds - history.setup_seconds, 1e-3)

    def is_validation_due(self, history: History) -> bool:
        interval = max(
            self._total_seconds / MAX_VALIDATION_COUNT,
            self._estimate_validation_seconds(history) / MAX_VALIDATION_TIME_FRACTION,
        )
        previous_seconds = history.rows[-1]["seconds"] if history.rows else 0
        return (
            history.seconds - previous_seconds > interval and self.compute_progress(history) < LAST_VALIDATION_PROGRESS
        )

    def _estimate_validation_seconds(self, history: History) -> float:
        """Until one is measured, assume that a validation image costs half as much as a training image.

        The first steps include warmup and compilation, so the estimate is limited to half of the elapsed time.
        """
        image_ratio = self._validation_image_count / max(history.images_seen, self._validation_image_count)
        return history.validation_seconds or (history.seconds - history.setup_seconds) * image_ratio / 2


def has_crossed_multiple(value: float, increment: float, interval: float) -> bool:
    """Return whether `value` reached a new multiple of `interval` when it grew by `increment`."""
    return value // interval > (value - increment) // interval
