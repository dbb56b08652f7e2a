"""Measures the counters' overhead and memory."""

import argparse
import time
from pathlib import Path

import numpy as np
import psutil
from measurement import print_table_header, print_table_row

from lookonce import Detections, Detector, LineCounter, ObjectCounter, Tracker, ZoneCounter
from lookonce.core.model_registry import DEFAULT_MODEL

LINE = [(0, 216), (768, 216)]
ZONE = [(200, 100), (600, 100), (600, 350), (200, 350)]
FRAME_COUNT = 100_000
LANE_COUNT = 10  # simultaneous objects
TRACK_FRAME_COUNT = 100  # so that there are 10,000 tracks in total


def measure_overhead(detector: Detector, clip: Path) -> None:
    """Time the counters inside the job, because the difference of two whole runs is smaller than their noise."""
    counters = [LineCounter(*LINE), ZoneCounter(ZONE)]
    counter_seconds = 0.0
    start_time = time.perf_counter()
    for result in detector.stream(clip, track=True):
        counter_start_time = time.thread_time()
        for counter in counters:
            for event in counter.update(result):
                event.to_row()
        counter_seconds += time.thread_time() - counter_start_time
    percentage = 100 * counter_seconds / (time.perf_counter() - start_time - counter_seconds)
    print_table_header("A line and a zone, µs per frame", "% of detection and tracking")
    print_table_row(1e6 * counter_seconds / (result.frame + 1), percentage)


def measure_memory() -> None:
    """Move synthetic objects down through the line and the zone, each replaced when it leaves the frame."""
    tracker = Tracker()
    line = LineCounter(*LINE)
    counters = [line, ZoneCounter(ZONE), objects := ObjectCounter()]
    lanes = np.arange(LANE_COUNT)
    print_table_header("Frames", "Tracks", "Crossings", "MB", "Tracker, µs per frame", "Counters, µs per frame")
    seconds = np.zeros(2)
    for frame in range(1, FRAME_COUNT + 1):
        top_left = np.column_stack([70.0 * lanes, 4 * ((frame + 10 * lanes) % TRACK_FRAME_COUNT)])
        detections = Detections(np.hstack([top_left, top_left + 50]), np.full(LANE_COUNT, 0.9), 0 * lanes, ["car"])
        start_time = time.perf_counter()
        result = tracker.update(detections)
        tracked_time = time.perf_counter()
        for counter in counters:
            counter.update(result)
        seconds += (tracked_time - start_time, time.perf_counter() - tracked_time)
        if frame in (FRAME_COUNT // 10, FRAME_COUNT):
            megabytes = psutil.Process().memory_info().rss / 2**20
            microseconds = (1e6 * seconds / frame).tolist()
            print_table_row(frame, objects.counts.total(), line.counts["down"].total(), megabytes, *microseconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, help="a video of 768x432 pixels")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--size", type=int, help="the input side (default: the model's)")
    args = parser.parse_args()
    detector = Detector(args.model, size=args.size)
    next(detector.stream(args.clip))  # compiles the model
    measure_overhead(detector, args.clip)
    measure_memory()


if __name__ == "__main__":
    main()
