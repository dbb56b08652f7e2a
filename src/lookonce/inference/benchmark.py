"""Measures a Detector's speed, for `lookonce bench`."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from lookonce.core.errors import InputError
from lookonce.inference.detector import Detector
from lookonce.media.images import SAMPLE_IMAGE_PATH
from lookonce.media.sources import expand_source
from lookonce.media.video.source import VideoSource

MEASUREMENT_SECONDS = 2.0  # for each workload
WARMUP_COUNT = 5
MAX_INPUT_COUNT = 1000


def measure_workloads(detector: Detector, source: str | None = None) -> dict[str, float]:
    """Return the milliseconds per image of each workload, on `source` or on the bundled sample image.

    Raises:
        InputError: An input cannot be read.
    """
    inputs = list(itertools.islice(expand_source(source or SAMPLE_IMAGE_PATH), MAX_INPUT_COUNT))
    for item in inputs:
        if isinstance(item, InputError):
            raise item
    milliseconds = {"the network alone": measure_network_latency(detector)}
    if images := [item for item in inputs if not isinstance(item, VideoSource | InputError)]:
        image_cycle = itertools.cycle(images)
        milliseconds["one image, file to boxes"] = measure_median_latency(lambda: detector(next(image_cycle)))
    with closing(detector.stream(itertools.cycle(inputs))) as results:  # type: ignore[arg-type]
        timestamps = _collect_timestamps(results)
    milliseconds["a stream, on all cores"] = 1000 * (timestamps[-1] - timestamps[0]) / (len(timestamps) - 1)
    return milliseconds


def measure_network_latency(detector: Detector) -> float:
    """Return the median milliseconds of one forward pass, without preprocessing or post-processing."""
    forward = detector.runtime.compile(detector.input_size)
    width, height = detector.input_size
    pixels = np.zeros((1, height, width, 3), np.uint8)
    return measure_median_latency(lambda: forward(pixels))


def measure_median_latency(function: Callable[[], object]) -> float:
    """Call `function` repeatedly for MEASUREMENT_SECONDS, and return its median duration in milliseconds."""
    timestamps = _collect_timestamps(function() for _ in itertools.count())
    return 1000 * statistics.median(np.diff(timestamps).tolist())


def _collect_timestamps(items: Iterator[object]) -> list[float]:
    """Return the arrival time of each item after the warm-up, in seconds."""
    timestamps = []
    for _ in itertools.islice(items, WARMUP_COUNT, None):
        timestamps.append(time.perf_counter())
        if timestamps[-1] - timestamps[0] > MEASUREMENT_SECONDS:
            break
    return timestamps
