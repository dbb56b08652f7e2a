import numpy as np

from lookonce.reports.plots import COLUMN_COUNT, create_line_plot


def test_decimated_curve_follows_a_long_precision_recall_curve():
    outcomes = np.random.default_rng(0).random(50_000) < np.exp(-np.arange(50_000) / 200)
    true_positives = np.cumsum(outcomes)
    recall = true_positives / true_positives[-1]
    precision = true_positives / np.arange(1, len(outcomes) + 1)
    points = np.array(create_line_plot("", "", {"": (recall, precision)}, 1, 1).lines[""])
    assert len(points) <= 4 * (COLUMN_COUNT + 1)
    areas = [np.trapezoid(ys, xs) for xs, ys in ((recall, precision), points.T)]
    assert abs(areas[0] - areas[1]) < 0.001
    for level in np.unique(recall).round(4):
        assert abs(points[points[:, 0] >= level, 1].max() - precision[recall.round(4) >= level].max()) < 0.01


def test_empty_and_non_finite_lines():
    plot = create_line_plot("", "", {"empty": ([], []), "loss": ([1, 2], [3, np.nan])})
    assert plot.lines == {"empty": [], "loss": [[1, 1]]}
