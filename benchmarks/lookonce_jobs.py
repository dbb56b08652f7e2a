"""The lookonce jobs of race.py. Each measure_* function returns milliseconds."""

import functools
import tempfile
import time
from collections import deque
from typing import TYPE_CHECKING

import numpy as np
from measurement import COUNTING_LINE, measure_duration, measure_file_latency, measure_latency
from worker import serve_jobs

import lookonce
from lookonce.core.concurrency import map_in_threads
from lookonce.sinks.api import process_sources
from lookonce.sinks.config import OutputConfig

if TYPE_CHECKING:
    from lookonce.training.trainer import StepEvent

FORWARD_COUNT = 200

load_detector = functools.cache(lookonce.Detector)


def measure_single_image(directory: str, **options: object) -> float:
    """Time one image, from its file to its boxes."""
    return measure_file_latency(load_detector(**options), directory)


def measure_stream(source: str, count: bool = False, save: bool = False, **options: object) -> float:
    """Time a whole directory or video, including opening it and closing the output. `count` implies tracking."""
    detector = load_detector(**options)
    with tempfile.TemporaryDirectory() as output_directory:
        counters = [lookonce.LineCounter(*COUNTING_LINE)] if count else []
        config = OutputConfig(save=output_directory if save else None, counters=counters)
        return measure_duration(lambda: process_sources(detector, source, config))


@functools.cache
def compile_forward(is_concurrent: bool, **options: object) -> functools.partial:
    detector = load_detector(**options)
    forward = detector.runtime.compile(detector.input_size, detector.stream_count if is_concurrent else 1)
    return functools.partial(forward, np.zeros((1, *detector.input_size[::-1], 3), np.uint8))


def measure_forward_latency(**options: object) -> float:
    """Time one forward pass on all cores."""
    return measure_latency(compile_forward(False, **options))


def measure_forward_throughput(**options: object) -> float:
    """Time one forward pass, with one running on each core."""
    forward = compile_forward(True, **options)
    outputs = map_in_threads(lambda _: forward(), range(FORWARD_COUNT), load_detector(**options).stream_count)
    return measure_duration(lambda: deque(outputs, maxlen=0)) / FORWARD_COUNT


def measure_training(model: str, data: str, size: int, batch: int) -> float:
    """Time one image with no layer frozen, including loading and augmentation. The median step excludes validation."""
    timestamps = []

    def record_step(event: StepEvent) -> None:
        if event.batch.pixels.shape[1] == size:  # the preset starts at smaller sizes
            timestamps.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as output_directory:
        options = {"model": model, "size": size, "batch": batch, "epochs": 2, "preset": "scratch"}
        lookonce.train(data, output_directory, on_step=record_step, **options)
    return 1000 * float(np.median(np.diff(timestamps))) / batch


def measure_label_loading(data: str) -> float:
    """Time the scan of a whole dataset."""
    return measure_duration(functools.partial(lookonce.load_dataset, data))


if __name__ == "__main__":
    serve_jobs(globals())
