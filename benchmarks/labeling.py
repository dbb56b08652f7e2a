"""Scores the labels of `label` against a dataset's own, and compares its speed with the plain transformers pipeline."""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from measurement import print_table_header, print_table_row

from lookonce import LookonceError, load_dataset
from lookonce.core.detections import Detections
from lookonce.datasets.dataset import Sample
from lookonce.evaluation.scoring import score_predictions
from lookonce.inference.config import RuntimeConfig
from lookonce.labeling.api import compute_candidates
from lookonce.labeling.config import DEFAULT_LABEL_MODEL, LabelingConfig
from lookonce.labeling.open_vocabulary import OpenVocabularyDetector, PipelineDetector, load_detector
from lookonce.labeling.prompts import build_prompts
from lookonce.labeling.thresholds import check_credibility, select_candidates, select_labels, select_thresholds
from lookonce.media.images import read_image
from lookonce.metrics.tables import Predictions

QUALITY_COLUMNS = ("AP50", "Precision", "Recall")
SPEED_VARIANTS = (("int8", 768), ("float32", 640), ("int8", 640))


def score_labels(
    candidates: Sequence[Detections], names: list[str], samples: list[Sample], classes: list[str]
) -> list[str]:
    """Return QUALITY_COLUMNS of the labels at IoU 0.5. AP50 is a mean over classes; the others pool all boxes.

    The class ids of `candidates` index `names`, and those of `samples` index `classes`.
    """
    class_ids = np.array([classes.index(name) for name in names])
    thresholds = select_thresholds(candidates, len(names))
    parts = []
    for index, image_candidates in enumerate(candidates):
        labels = select_labels(image_candidates, thresholds)
        parts.append(Predictions(np.full(len(labels), index), class_ids[labels.class_ids], labels.boxes, labels.scores))
    evaluation = score_predictions(Predictions.concatenate(parts), samples, classes, "voc12")
    true_count, false_count, object_count = (counts[class_ids].sum() for counts in evaluation.count_matches(0))
    ap50 = np.mean([ap for name, ap in evaluation.per_class_ap50.items() if name in names])
    return [
        f"{value:.2f}" for value in (ap50, true_count / max(true_count + false_count, 1), true_count / object_count)
    ]


def measure_accuracy(args: argparse.Namespace, samples: list[Sample], classes: list[str]) -> None:
    """Print the quality of the labels, and the error if `label` would refuse to write them."""
    config = LabelingConfig(args.prompts, args.model, args.size, None, RuntimeConfig(precision=args.precision))
    with tempfile.TemporaryDirectory() as directory:
        images = compute_candidates([sample.path for sample in samples], config, Path(directory), print)
    candidates = [image.candidates for image in images]
    print_table_header("Data", "Images", "Classes", *QUALITY_COLUMNS)
    quality = score_labels(candidates, list(args.prompts), samples, classes)
    print_table_row(args.data.name, len(samples), len(args.prompts), *quality)
    try:
        check_credibility(candidates)
    except LookonceError as error:
        print(error)


def measure_speed(args: argparse.Namespace, samples: list[Sample], classes: list[str]) -> None:
    """Print the CPU time from file to candidates, on one thread, interleaved by image, without loading the model."""
    torch.set_num_threads(1)
    prompts = list(args.prompts.values())
    network = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(args.model)
    processor = transformers.AutoProcessor.from_pretrained(args.model)
    detectors: dict[str, OpenVocabularyDetector] = {}
    detectors["transformers pipeline"] = PipelineDetector(network, processor, prompts)
    for precision, size in SPEED_VARIANTS:
        detectors[f"{precision}, {size} px"], _ = load_detector(args.model, prompts, network.device, precision, size)
    durations, candidates = defaultdict(list), defaultdict(list)
    for sample in samples:
        for name, detector in detectors.items():
            start_time = time.process_time()
            boxes, scores = detector.predict(read_image(sample.path).pixels)
            candidates[name].append(select_candidates(boxes, scores, list(args.prompts), sample.width, sample.height))
            durations[name].append(time.process_time() - start_time)
    print_table_header("Method", "CPU seconds per image", "Speed", *QUALITY_COLUMNS)
    for name, seconds in durations.items():
        speedup = np.median(np.divide(durations["transformers pipeline"], seconds))
        quality = score_labels(candidates[name], list(args.prompts), samples, classes)
        print_table_row(name, f"{np.median(seconds):.2f}", f"{speedup:.1f}x", *quality)


def main() -> None:
    modes = {"accuracy": measure_accuracy, "speed": measure_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--classes", help="as for `lookonce label` (default: those that have an object)")
    parser.add_argument("--images", type=int, help="use the first N images that have an object of these classes")
    parser.add_argument("--model", default=DEFAULT_LABEL_MODEL)
    parser.add_argument("--size", type=int, help="for accuracy")
    parser.add_argument("--precision", default="auto", help="for accuracy")
    args = parser.parse_args()
    dataset = load_dataset(args.data)
    samples = dataset.splits[args.split]
    present_ids = np.unique(np.concatenate([sample.class_ids for sample in samples]))
    args.prompts = build_prompts(args.classes or [dataset.classes[class_id] for class_id in present_ids])
    class_ids = [dataset.classes.index(name) for name in args.prompts]
    samples = [sample for sample in samples if np.isin(sample.class_ids, class_ids).any()]
    modes[args.mode](args, samples[: args.images], dataset.classes)


if __name__ == "__main__":
    main()
