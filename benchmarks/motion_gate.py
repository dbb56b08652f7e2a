"""Measures what the motion gate saves on each clip, and how far its detections differ from those of every frame."""

import argparse
import time
from pathlib import Path

from measurement import print_table_header, print_table_row

from lookonce import Detections, Detector
from lookonce.core.boxes import compute_iou
from lookonce.core.model_registry import DEFAULT_MODEL

MIN_IOU = 0.5
MIN_SCORE = 0.5  # of the detections that are compared; those near the threshold flicker even in a static scene


def detect_clip(detector: Detector, clip: Path, motion_gate: bool) -> tuple[list[Detections], float]:
    """Return each frame's detections, and the CPU milliseconds per frame."""
    start_time = time.process_time()
    frames = [
        Detections(result.boxes, result.scores, result.class_ids, result.classes)
        for result in detector.stream(clip, motion_gate=motion_gate)
    ]
    return frames, 1000 * (time.process_time() - start_time) / len(frames)


def count_matches(expected: Detections, actual: Detections) -> int:
    """Return how many of `expected` have a box of their class in `actual`."""
    overlaps = compute_iou(expected.boxes[:, None], actual.boxes) > MIN_IOU
    return int((overlaps & (expected.class_ids[:, None] == actual.class_ids)).any(1).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path, help="videos from fixed cameras")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    detector = Detector(args.model)
    next(detector.stream(args.clips[0]))  # compiles the model
    print_table_header("Clip", "CPU ms per frame", "With the gate", "Detections kept")
    for clip in args.clips:
        frames, milliseconds = detect_clip(detector, clip, motion_gate=False)
        gated_frames, gated_milliseconds = detect_clip(detector, clip, motion_gate=True)
        expected = [detections[detections.scores > MIN_SCORE] for detections in frames]
        match_count = sum(map(count_matches, expected, gated_frames, strict=True))
        print_table_row(clip.name, milliseconds, gated_milliseconds, f"{match_count} of {sum(map(len, expected))}")


if __name__ == "__main__":
    main()
