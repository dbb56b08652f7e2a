"""Maps a stream's timestamps to strictly increasing times that start at 0."""

MIN_INTERVAL_SECONDS = 0.001
MAX_REORDER_FRAMES = 2.5  # a larger step backward means that the stream's clock restarted


class Timeline:
    """Tolerates missing timestamps, clocks that restart where clips were joined, and stale frames after corrupt data.

    Attributes:
        origin: The timestamp that corresponds to time 0.
    """

    def __init__(self) -> None:
        self.origin = 0.0
        self._previous_origin: float | None = None
        self._time = -MIN_INTERVAL_SECONDS
        self._expected_time = 0.0

    def advance(self, timestamp: float | None, duration: float) -> float:
        """Return the time of the next frame. All values are in seconds."""
        time = self._expected_time
        if timestamp is not None:
            self._update_origin(timestamp, duration)
            time = timestamp - self.origin
        self._time = time if time > self._time else self._time + MIN_INTERVAL_SECONDS
        self._expected_time = self._time + duration
        return self._time

    def _update_origin(self, timestamp: float, duration: float) -> None:
        continuous_origin = timestamp - self._expected_time
        if self._previous_origin is None:
            self.origin = self._previous_origin = continuous_origin
        elif abs(self._previous_origin - continuous_origin) < abs(self.origin - continuous_origin):
            self.origin = self._previous_origin  # the last restart was a stale frame
        if timestamp - self.origin < self._time - MAX_REORDER_FRAMES * duration:
            self._previous_origin = self.origin
            self.origin = continuous_origin
