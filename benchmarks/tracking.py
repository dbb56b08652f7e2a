"""Scores our tracker and the ByteTrack of the `trackers` package on MOT15's training sequences.

Both get the same detections, and TrackEval scores both. Needs: pip install trackers trackeval
"""

import argparse
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import supervision
import trackers
from measurement import print_table_header, print_table_row
from trackeval.metrics import CLEAR, HOTA, Identity

from lookonce import Detections, Detector
from lookonce.core.boxes import compute_iou
from lookonce.tracking.byte_track import LOW_SCORE, Tracker

# Frames per second, by sequence. The tracker's constants were selected on the first group only.
TUNING_SEQUENCES = {"ADL-Rundle-6": 30, "ETH-Bahnhof": 14, "KITTI-13": 10, "PETS09-S2L1": 7, "TUD-Stadtmitte": 25}
TEST_SEQUENCES = {
    "ADL-Rundle-8": 30,
    "ETH-Pedcross2": 14,
    "ETH-Sunnyday": 14,
    "KITTI-17": 10,
    "TUD-Campus": 25,
    "Venice-2": 30,
}
DEFAULT_SCORE = 0.25
CANDIDATE_SCORES = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6)

type TrackedFrame = tuple[np.ndarray, np.ndarray]  # boxes (N, 4) and ids (N,)


@dataclass
class MotSequence:
    frame_rate: float
    detections: list[Detections]
    ground_truth: list[TrackedFrame]


type TrackFunction = Callable[[MotSequence], tuple[list[TrackedFrame], float]]  # also returns the CPU seconds


def read_mot_table(path: Path) -> np.ndarray:
    """Return (N, 7) rows of frame (from 0), id, x0, y0, x1, y1 and confidence."""
    table = np.loadtxt(path, delimiter=",", usecols=range(7))
    table[:, [0, 2, 3]] -= 1
    table[:, 4:6] += table[:, 2:4]
    return table


def load_detections(directory: Path, detector_name: str, work_directory: Path) -> np.ndarray:
    """Return a sequence's detections in `read_mot_table`'s columns. A model's are cached."""
    if detector_name == "public":
        table = read_mot_table(directory / "det/det.txt")
        table[:, 6] = (table[:, 6] / 100).clip(0, 1)  # ACF's scores are unbounded, and mostly below 100
        return table[table[:, 6] > LOW_SCORE]
    cache_path = work_directory / f"{directory.name}-{Path(detector_name).name}.npy"
    if not cache_path.exists():
        results = Detector(detector_name, score=LOW_SCORE, classes="person").stream(directory / "img1")
        tables = [
            np.column_stack([np.full((len(result), 2), index), result.boxes, result.scores])
            for index, result in enumerate(results)
        ]
        work_directory.mkdir(parents=True, exist_ok=True)
        np.save(cache_path, np.concatenate(tables))
    return np.load(cache_path)


def load_sequences(
    root: Path, frame_rates: dict[str, int], detector_name: str, work_directory: Path, stride: int = 1
) -> list[MotSequence]:
    sequences = []
    for name, frame_rate in frame_rates.items():
        detection_table = load_detections(root / name, detector_name, work_directory)
        truth_table = read_mot_table(root / name / "gt/gt.txt")
        truth_table = truth_table[truth_table[:, 6] > 0]  # 0 marks a box that is not scored
        sequence = MotSequence(frame_rate / stride, [], [])
        for frame in range(0, len(list((root / name / "img1").glob("*.jpg"))), stride):
            rows = detection_table[detection_table[:, 0] == frame]
            sequence.detections.append(Detections(rows[:, 2:6], rows[:, 6], np.zeros(len(rows), int), ["person"]))
            rows = truth_table[truth_table[:, 0] == frame]
            sequence.ground_truth.append((rows[:, 2:6], rows[:, 1]))
        sequences.append(sequence)
    return sequences


def run_lookonce(sequence: MotSequence, score: float) -> tuple[list[TrackedFrame], float]:
    tracker = Tracker(score)
    start_time = time.process_time()
    outputs = [tracker.update(frame, index / sequence.frame_rate) for index, frame in enumerate(sequence.detections)]
    seconds = time.process_time() - start_time
    return [(output.boxes, output.track_ids) for output in outputs], seconds


def run_peer(sequence: MotSequence, score: float | None) -> tuple[list[TrackedFrame], float]:
    """With `score` None, the peer uses its own default thresholds."""
    thresholds = {} if score is None else {"track_activation_threshold": score, "high_conf_det_threshold": score}
    tracker = trackers.ByteTrackTracker(frame_rate=sequence.frame_rate, **thresholds)
    inputs = [supervision.Detections(frame.boxes, confidence=frame.scores) for frame in sequence.detections]
    start_time = time.process_time()
    outputs = [tracker.update(frame) for frame in inputs]
    seconds = time.process_time() - start_time
    outputs = [output[output.tracker_id >= 0] for output in outputs]
    return [(output.xyxy, output.tracker_id) for output in outputs], seconds


def convert_to_trackeval(ground_truth: list[TrackedFrame], predictions: list[TrackedFrame]) -> dict[str, object]:
    data: dict[str, object] = {"num_timesteps": len(ground_truth)}
    for prefix, frames in (("gt", ground_truth), ("tracker", predictions)):
        unique_ids = np.unique(np.concatenate([ids for _, ids in frames]))
        data[f"{prefix}_ids"] = [np.searchsorted(unique_ids, ids) for _, ids in frames]
        data[f"num_{prefix}_ids"] = len(unique_ids)
        data[f"num_{prefix}_dets"] = sum(len(ids) for _, ids in frames)
    pairs = zip(ground_truth, predictions, strict=True)
    data["similarity_scores"] = [compute_iou(truth[0][:, None], prediction[0]) for truth, prediction in pairs]
    return data


def score_tracker(track_function: TrackFunction, sequences: Iterable[MotSequence]) -> dict[str, float]:
    """Return the metrics over all sequences combined."""
    runs = []
    total_seconds = 0.0
    for sequence in sequences:
        predictions, seconds = track_function(sequence)
        total_seconds += seconds
        runs.append(convert_to_trackeval(sequence.ground_truth, predictions))
    metrics = {}
    for metric in (HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})):
        metrics |= metric.combine_sequences({index: metric.eval_sequence(run) for index, run in enumerate(runs)})
    return {
        **{name: 100 * float(np.mean(metrics[name])) for name in ("HOTA", "MOTA", "IDF1")},
        "Id switches": int(metrics["IDSW"]),
        "CPU µs per frame": round(1e6 * total_seconds / sum(run["num_timesteps"] for run in runs)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="MOT15's train directory")
    parser.add_argument("--detections", nargs="+", default=["public"], help="public (MOT15's own), or a model")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="the cache of detections")
    parser.add_argument("--tune", action="store_true", help="add each tracker at its best threshold for tuning HOTA")
    args = parser.parse_args()

    print_table_header("Detections", "Tracker", "Score", "HOTA", "MOTA", "IDF1", "Id switches", "CPU µs per frame")
    for detector_name in args.detections:
        tuning_sequences = load_sequences(args.root, TUNING_SEQUENCES, detector_name, args.work)
        test_sequences = load_sequences(args.root, TEST_SEQUENCES, detector_name, args.work)
        for name, run_tracker in {"lookonce": run_lookonce, "trackers": run_peer}.items():
            scores = {str(DEFAULT_SCORE): DEFAULT_SCORE} | ({"its default": None} if run_tracker is run_peer else {})
            if args.tune:
                hota_by_score = {
                    score: score_tracker(partial(run_tracker, score=score), tuning_sequences)["HOTA"]
                    for score in CANDIDATE_SCORES
                }
                best_score = max(hota_by_score, key=hota_by_score.get)
                scores[f"{best_score}, tuned"] = best_score
            for description, score in scores.items():
                metrics = score_tracker(partial(run_tracker, score=score), test_sequences)
                print_table_row(detector_name, name, description, *metrics.values())


if __name__ == "__main__":
    main()
