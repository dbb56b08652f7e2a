"""The events that line and zone counters emit."""

from dataclasses import dataclass, fields
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Event:
    """A tracked object crossed a line, or entered or exited a zone.

    Attributes:
        source: The video's name.
        frame: The index of the frame in which it happened. The event may be confirmed and emitted some frames later.
        time: That frame's time, in seconds.
        event: "cross", "enter" or "exit".
        name: The name of the line or zone.
        track_id: The object's id.
        label: The object's class when the event was emitted.
        direction: For "cross": "down", "up", "right" or "left".
        duration: For "exit": the seconds spent in the zone.
    """

    source: str
    frame: int
    time: float
    event: Literal["cross", "enter", "exit"]
    name: str
    track_id: int
    label: str
    direction: str | None = None
    duration: float | None = None

    def to_row(self) -> dict[str, Any]:
        """Return the fields as a dictionary: one row of `lookonce detect --events`."""
        values = ((column, getattr(self, column)) for column in EVENT_COLUMNS)
        return {column: round(value, 6) if isinstance(value, float) else value for column, value in values}


EVENT_COLUMNS = tuple(field.name for field in fields(Event))
