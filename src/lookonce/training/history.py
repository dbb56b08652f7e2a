"""The counters and validation results of a run. A checkpoint stores them under these field names."""

import csv
import io

import msgspec

type MetricsRow = dict[str, float]

# The first of these that every row has ranks them. Rows of version 0.1.0 have no "fitness".
RANKING_METRICS = ("fitness", "map", "accuracy")


class ClassMetrics(msgspec.Struct, frozen=True):
    """One class's validation result. Precision and recall are at the default score threshold and IoU 0.5."""

    name: str
    object_count: int
    ap: float  # over IoU 0.5 to 0.95
    ap50: float
    precision: float
    recall: float


class History(msgspec.Struct):
    """What a run has done so far, over all its restarts."""

    rows: list[MetricsRow] = []  # one for each validation
    images: int = 0  # in the training set
    images_seen: int = 0  # by all processes
    seconds: float = 0
    setup_seconds: float = 0  # before the first step
    validation_seconds: float = 0  # of the latest validation
    loss_sums: dict[str, float] = {}  # since the latest validation
    loss_steps: int = 0
    best_class_metrics: list[ClassMetrics] = []
    is_finished: bool = False

    @property
    def epoch(self) -> float:
        """The number of completed passes over the training set."""
        return self.images_seen / self.images

    def add_losses(self, losses: dict[str, float]) -> None:
        """Add the loss terms of one step."""
        self.loss_sums = {name: self.loss_sums.get(name, 0) + value for name, value in losses.items()}
        self.loss_steps += 1

    def compute_mean_losses(self) -> dict[str, float]:
        """Return the mean of each loss term since the latest validation."""
        return {name: total / self.loss_steps for name, total in self.loss_sums.items()}

    def is_validated(self) -> bool:
        """Return whether the latest row describes the current weights."""
        return bool(self.rows) and self.rows[-1]["epoch"] >= self.epoch - 1e-9

    def count_validations_without_improvement(self) -> int:
        """Return the number of validations after the first that reached the highest fitness."""
        fitness_values = get_fitness_values(self.rows)
        return len(fitness_values) - 1 - fitness_values.index(max(fitness_values))

    def format_csv(self) -> str:
        """Return the rows as the text of metrics.csv."""
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(name for row in reversed(self.rows) for name in row)))
        writer.writeheader()
        writer.writerows({name: f"{value:.7g}" for name, value in row.items()} for row in self.rows)
        return text.getvalue()


def get_fitness_values(rows: list[MetricsRow]) -> list[float]:
    """Return the value by which each of `rows` is ranked."""
    metric_name = next(name for name in RANKING_METRICS if all(name in row for row in rows))
    return [row[metric_name] for row in rows]


def find_best_row(rows: list[MetricsRow]) -> MetricsRow:
    """Return the row of the best model: the latest of those with the highest fitness."""
    _, index = max((fitness, index) for index, fitness in enumerate(get_fitness_values(rows)))
    return rows[index]
