"""The outputs of a detection run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lookonce.core.errors import UsageError
from lookonce.core.files import get_file_descriptor
from lookonce.core.outputs import STANDARD_OUTPUT

if TYPE_CHECKING:
    from lookonce.analytics.counter import RegionCounter
    from lookonce.inference.postprocessing import ClassSelector


@dataclass(frozen=True, kw_only=True)
class OutputConfig:
    """What `process_sources` writes. A file may be "-", for standard output.

    Attributes:
        json: A file with one line of JSON for each image or frame.
        csv: A file with one row for each detection.
        events: A CSV file with one row for each event of `counters`.
        save: A directory for the annotated images and videos.
        labels: A dataset format. `save` then receives a dataset instead.
        save_crops: A directory for the pixels of each detection, with a subdirectory for each class.
        blur: The classes to blur in saved and displayed pixels.
        show: Whether to display the results in a window.
        summary: Whether to print the detections and the final counts.
        counters: Lines and zones, which turn tracking on. Each sequence is counted by its own copies.

    Raises:
        UsageError: The combination is invalid.
    """

    json: str | Path | None = None
    csv: str | Path | None = None
    events: str | Path | None = None
    save: str | Path | None = None
    labels: str | None = None
    save_crops: str | Path | None = None
    blur: ClassSelector | None = None
    show: bool = False
    summary: bool = False
    counters: Sequence[RegionCounter] = ()

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, str) and not value:  # as from an unset shell variable
                raise UsageError(f"`{name}` must not be empty")
        if self.labels and not self.save:
            raise UsageError("`labels` needs `save`, the directory of the dataset")
        if self.events and not self.counters:
            raise UsageError("`events` needs a line or a zone")
        if self.blur is not None and self.labels:
            raise UsageError("`blur` cannot be combined with `labels`, which copies the original images")
        if self.blur is not None and not (self.save or self.save_crops or self.show):
            raise UsageError("`blur` needs `save`, `save_crops` or `show`; the sources are never modified")
        if len(parameters := self.get_stdout_parameters()) > 1:
            raise UsageError(f"`{parameters[0]}` and `{parameters[1]}` cannot both write to standard output")
        names = [counter.name for counter in self.counters]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"each line and zone needs its own name, but {duplicate!r} is repeated")

    def get_stdout_parameters(self) -> list[str]:
        """Return the names of the fields that refer to standard output."""
        return [
            name
            for name, value in vars(self).items()
            if name in ("json", "csv", "events")
            and value
            and (value == STANDARD_OUTPUT or get_file_descriptor(value) == 1)
        ]
