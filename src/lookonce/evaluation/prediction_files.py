"""Reads saved predictions: a COCO results file, or the lines of `detect --json`."""

import codecs
import itertools
import logging
import os
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from lookonce.core.class_names import match_class_names
from lookonce.core.errors import InputError
from lookonce.core.files import read_bytes
from lookonce.core.text import format_truncated_list
from lookonce.datasets.dataset import CocoId, Dataset, Sample
from lookonce.datasets.file_index import StemIndex, get_stem, select_nearest
from lookonce.datasets.parsing import MAX_SPLIT_FILE_BYTES, Number, decode_json
from lookonce.datasets.problems import ProblemLog
from lookonce.datasets.splits import can_share_images, find_split_name
from lookonce.metrics.tables import Predictions

MAX_COMPLETE_SCORE = 0.2  # if no score is lower, the predictions were thresholded for display

log = logging.getLogger(__name__)


class _CocoResult(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[Number, Number, Number, Number]
    score: Number


class _Detection(msgspec.Struct, gc=False):
    box: tuple[Number, Number, Number, Number]
    score: Number
    label: str


class _Line(msgspec.Struct):
    source: str
    detections: list[_Detection]


class PredictionFile(NamedTuple):
    """The samples that a file covers, its predictions for them, and its classes that the dataset lacks."""

    samples: list[Sample]
    predictions: Predictions
    unknown_classes: list[str]


def read_predictions(path: str, dataset: Dataset, samples: list[Sample], problems: ProblemLog) -> PredictionFile:
    """Read the predictions for `samples`. An image without a line of `detect` is an error in `problems`.

    Raises:
        InputError: The file is empty or malformed, or none of its images or categories is in the dataset.
    """
    data = read_bytes(path, MAX_SPLIT_FILE_BYTES).removeprefix(codecs.BOM_UTF8)
    if not data or data.isspace():
        raise InputError(path, "the file is empty; expected COCO results, or the JSON lines of detect")
    is_array = data[:1000].lstrip().startswith(b"[")
    if is_array and b'"detections"' in data[:1000]:  # as `jq --slurp` joins the lines
        content = _convert_lines(decode_json(data, list[_Line], path), path, dataset.classes, samples, problems)
    elif is_array:
        results = decode_json(data, list[_CocoResult], path)
        del data
        content = _convert_coco_results(results, path, dataset, samples)
    else:
        numbered_lines = enumerate(data.splitlines(), 1)
        lines = [decode_json(line, _Line, f"{path}:{number}") for number, line in numbered_lines if line.strip()]
        content = _convert_lines(lines, path, dataset.classes, samples, problems)
    scores = content.predictions.scores
    if len(scores) and scores.min() > MAX_COMPLETE_SCORE and scores.min() < scores.max():
        log.warning("%s: no score is below %.2f; AP is too low unless the threshold was 0.001", path, scores.min())
    return content


def _convert_coco_results(
    results: list[_CocoResult], path: str, dataset: Dataset, samples: list[Sample]
) -> PredictionFile:
    # Other formats have no ids, so a file's stem and a class's name replace them.
    image_ids = [get_stem(sample.path) if sample.image_id is None else sample.image_id for sample in samples]
    index_by_image_id = _index_ids(image_ids)
    index_by_category_id = _index_ids(dataset.category_ids or dataset.classes)
    image_indices = np.array([index_by_image_id.get(result.image_id, -1) for result in results], int)
    class_ids = np.array([index_by_category_id.get(result.category_id, -1) for result in results], int)
    unknown_classes = sorted({str(results[row].category_id) for row in np.flatnonzero(class_ids < 0)})
    if len(results) and (class_ids < 0).all():
        hint = "" if dataset.category_ids else "; data without COCO's ids needs class names as category_id"
        raise InputError(path, f"the data has none of its categories ({format_truncated_list(unknown_classes)}){hint}")
    unknown_images = {str(results[row].image_id) for row in np.flatnonzero(image_indices < 0)}
    covered_count = int(np.count_nonzero(np.bincount(image_indices[image_indices >= 0])))
    _report_unknown_images(unknown_images, covered_count > 0, path)
    if covered_count < len(samples):  # this format cannot tell an image without detections from an omitted one
        log.warning(
            "%s has results for %d of the %d images; the objects in the others count as missed",
            path,
            covered_count,
            len(samples),
        )
    coordinates = itertools.chain.from_iterable([result.bbox for result in results])
    boxes = np.fromiter(coordinates, float, 4 * len(results)).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    predictions = Predictions(image_indices, class_ids, boxes, np.array([result.score for result in results], float))
    return PredictionFile(samples, predictions[(image_indices >= 0) & (class_ids >= 0)], unknown_classes)


def _index_ids(ids: Sequence[CocoId]) -> dict[CocoId, int]:
    """Return the index of each id, under its spellings: the stem "000042" is also found as 42."""
    indices: dict[CocoId, int] = {}
    for index, value in enumerate(ids):
        indices[str(value)] = index
        if isinstance(value, str) and value.isdecimal() and len(value) < 99:
            indices[int(value)] = index
    return indices | {value: index for index, value in enumerate(ids)}


def _convert_lines(
    lines: list[_Line], path: str, classes: list[str], samples: list[Sample], problems: ProblemLog
) -> PredictionFile:
    sources = _match_sources([line.source for line in lines], path, samples)
    for sample in samples:
        if sample.path not in sources:
            problems.add("error", f"the image has no line in {path}, and is not scored", sample.path, sample.path)
    samples = [sample for sample in samples if sample.path in sources]
    index_by_source = {sources[sample.path]: index for index, sample in enumerate(samples)}
    _report_unknown_images({line.source for line in lines} - index_by_source.keys(), bool(samples), path)

    labels = sorted({detection.label for line in lines for detection in line.detections})
    class_ids = dict(zip(labels, match_class_names(labels, classes), strict=True))
    rows = [
        (index_by_source[line.source], class_ids[detection.label], detection.score, *detection.box)
        for line in lines
        if line.source in index_by_source
        for detection in line.detections
    ]
    table = np.array(rows, float).reshape(-1, 7)
    predictions = Predictions(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 3:], table[:, 2])
    unknown_classes = [label for label in labels if class_ids[label] < 0]
    return PredictionFile(samples, predictions[predictions.class_ids >= 0], unknown_classes)


def _match_sources(sources: list[str], path: str, samples: list[Sample]) -> dict[str, str]:
    """Return the source of each sample's path that has one. The sources may be paths from another machine."""
    sample_paths = {sample.path for sample in samples}
    paths_by_stem = StemIndex(sorted(sample_paths))
    candidates_by_path: dict[str, list[str]] = {}
    for source in sources:
        source_path = source.replace("\\", "/").replace("/", os.sep)
        absolute_path = os.path.abspath(source_path)
        matches = [absolute_path]
        if absolute_path not in sample_paths:
            matches = paths_by_stem.find_paths(get_stem(source_path), absolute_path)
            matches = select_nearest(
                [match for match in matches if _have_same_split(match, source_path)], absolute_path
            )
        if len(matches) > 1:
            raise InputError(path, f"{source} could be {matches[0]} or {matches[1]}")
        for sample_path in matches:
            candidates_by_path.setdefault(sample_path, []).append(source)

    source_by_path = {}
    for sample_path, candidates in candidates_by_path.items():
        exact_sources = [source for source in candidates if os.path.abspath(source) == sample_path]
        source, *other_sources = exact_sources or select_nearest(candidates, sample_path)
        if other_sources:
            raise InputError(path, f"two lines describe {sample_path}")
        source_by_path[sample_path] = source
    return source_by_path


def _have_same_split(path_a: str, path_b: str) -> bool:
    """Return False for train/1.jpg and val/1.jpg, or train/images/1.jpg and val/images/1.jpg."""
    split_a, split_b = (
        next(filter(None, map(find_split_name, path.split(os.sep)[-2:-4:-1])), None) for path in (path_a, path_b)
    )
    return split_a is None or split_b is None or can_share_images(split_a, split_b)


def _report_unknown_images(names: set[str], has_known_image: bool, path: str) -> None:
    if names and not has_known_image:
        raise InputError(path, f"none of its images is in this split ({format_truncated_list(sorted(names), 3)})")
    if names:
        log.warning("%s: %d of its images are not in this split, and are ignored", path, len(names))
