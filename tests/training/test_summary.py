import pytest

from lookonce.training.history import ClassMetrics, History, find_best_row
from lookonce.training.summary import compute_fitness, discount_fitness, summarize_history


def make_class_metrics(name, ap, recall):
    return ClassMetrics(name, object_count=10, ap=ap, ap50=ap, precision=0.9, recall=recall)


def test_known_classes_do_not_hide_an_unlearned_new_class():
    early = [make_class_metrics(str(index), 0.5, 0.7) for index in range(20)] + [make_class_metrics("raccoon", 0.05, 0)]
    late = [make_class_metrics(str(index), 0.35, 0.5) for index in range(20)] + [
        make_class_metrics("raccoon", 0.5, 0.9)
    ]
    assert compute_fitness(late, ["raccoon"]) > compute_fitness(early, ["raccoon"])
    assert compute_fitness(late, []) < compute_fitness(early, [])


@pytest.mark.parametrize(("class_count", "is_early_model_best"), [(2, False), (200, True)])
def test_an_early_model_must_be_better_by_more_than_noise(class_count, is_early_model_best):
    class_metrics = [make_class_metrics("a", 0.7, 0.9)] * class_count
    assert discount_fitness(0.7, class_metrics, progress=1) == 0.7
    assert (discount_fitness(0.73, class_metrics, progress=0.2) > 0.7) == is_early_model_best


def test_fitness_is_the_map_unless_scores_are_too_low():
    assert compute_fitness([make_class_metrics("a", 0.6, 0.8)], ["a"]) == pytest.approx(0.6)
    assert compute_fitness([make_class_metrics("a", 0.6, 0)], ["a"]) == pytest.approx(0.3)
    assert compute_fitness([make_class_metrics("a", 0, 0)], ["a"]) == 0
    assert compute_fitness([ClassMetrics("a", 10, ap=0.6, ap50=1, precision=1, recall=0.7)], []) == pytest.approx(0.51)


def test_the_best_row_is_the_latest_of_equals():
    rows = [
        {"step": 1, "map": 0.5, "fitness": 0.5},
        {"step": 2, "map": 0.9, "fitness": 0.5},
        {"step": 3, "map": 0.4, "fitness": 0.4},
    ]
    assert find_best_row(rows)["step"] == 2
    assert History(rows=rows).count_validations_without_improvement() == 2


def test_rows_are_ranked_by_map_if_one_has_no_fitness():
    assert find_best_row([{"step": 1, "map": 0.3}, {"step": 2, "map": 0.4, "fitness": 0.2}])["step"] == 2


@pytest.mark.parametrize(
    ("maps", "steps_per_epoch", "recall", "example_counts", "is_held_out", "expected_verdict"),
    [
        ([0.6], 1, 0.0, {"a": 100}, True, "too short"),
        ([0.2, 0.4, 0.6], 100, 0.9, {"a": 100}, True, "too short"),
        ([0.5, 0.6, 0.4], 100, 0.9, {"a": 100}, True, "overfitted"),
        ([0.5, 0.6, 0.6], 100, 0.9, {"a": 100, "b": 3}, True, "too few examples"),
        ([0.5, 0.6, 0.6], 100, 0.9, {"a": 100}, False, "too few examples"),
        ([0.1, 0.1, 0.1], 100, 0.1, {"a": 100}, True, "poor"),
        ([0.5, 0.6, 0.6], 100, 0.9, {"a": 100, "b": 100}, True, "not validated"),
        ([0.5, 0.6, 0.61], 100, 0.9, {"a": 100, "b": 0}, True, "good"),
    ],
)
def test_verdicts(maps, steps_per_epoch, recall, example_counts, is_held_out, expected_verdict):
    rows = [{"epoch": epoch, "step": epoch * steps_per_epoch, "map": value} for epoch, value in enumerate(maps, 1)]
    history = History(rows=rows, best_class_metrics=[make_class_metrics("a", max(maps), recall)])
    assert summarize_history(history, example_counts, 30, is_held_out).verdict == expected_verdict
