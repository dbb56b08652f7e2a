"""The errors, repairs and notes that reading a dataset produces."""

from dataclasses import dataclass, field
from typing import Any, Literal

from lookonce.core.errors import InputError

type Severity = Literal["error", "repair", "note"]


@dataclass
class Problem:
    """One kind of problem, with all of its occurrences.

    Attributes:
        severity: An error excluded an image or a split. A repair or a note did not.
        count: The number of occurrences. One location can have several.
        image_paths: The image of each location, or None if it is unknown.
    """

    severity: Severity
    message: str
    count: int = 0
    image_paths: dict[str, str | None] = field(default_factory=dict, repr=False)

    @property
    def locations(self) -> list[str]:
        """The affected files, some with a line number or an image's name."""
        return list(self.image_paths)

    where = locations  # its name in the JSON output

    def to_dict(self) -> dict[str, Any]:
        """Return the problem as it appears in the JSON output."""
        return {"severity": self.severity, "message": self.message, "count": self.count, "where": self.locations}

    def __str__(self) -> str:
        first_location = next(iter(self.image_paths), "")
        if self.count == 1:
            return f"{first_location}: {self.message}"
        return f"{self.message} ({self.count} times, first in {first_location})"


class ProblemLog:
    """Collects occurrences, grouped by message."""

    def __init__(self) -> None:
        self._problems: dict[str, Problem] = {}

    def add(self, severity: Severity, message: str, location: object, image_path: str | None = None) -> None:
        """Record one occurrence of `message`."""
        problem = self._problems.get(message) or self._problems.setdefault(message, Problem(severity, message))
        problem.count += 1
        problem.image_paths[str(location)] = image_path

    def add_error(self, error: InputError, image_path: str | None = None) -> None:
        """Record `error` with the severity "error"."""
        self.add("error", error.reason, error.location, image_path)

    def to_list(self) -> list[Problem]:
        """Return the problems, errors first."""
        return sort_problems(list(self._problems.values()))


def sort_problems(problems: list[Problem]) -> list[Problem]:
    """Return `problems` with the errors first, and otherwise in the same order."""
    return sorted(problems, key=lambda problem: problem.severity != "error")
