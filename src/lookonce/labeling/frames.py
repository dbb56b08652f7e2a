"""Selects the distinct frames of a video."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import cv2
import numpy as np

from lookonce.core.errors import InputError
from lookonce.media.video.reader import open_video
from lookonce.media.video.source import VideoSource

if TYPE_CHECKING:
    from lookonce.media.video.frame import Frame

MIN_INTERVAL_SECONDS = 0.5
THUMBNAIL_SIZE = 32
SAMPLES_PER_THUMBNAIL_PIXEL = 8  # along each axis; their mean suppresses sensor noise
MIN_PIXEL_DIFFERENCE = 20  # of 255, in any channel
MIN_CHANGED_FRACTION = 0.01
HISTORY_LENGTH = 256  # selected frames that a new one is compared with


def read_distinct_frames(source: VideoSource, stride: int | None) -> Iterator[Frame]:
    """Yield each frame that differs visibly from the frames selected before it.

    Args:
        source: A finite video.
        stride: Consider only every Nth frame. If None, consider one frame every MIN_INTERVAL_SECONDS.

    Raises:
        InputError: The video is live or unreadable. For a corrupt video, this follows the frames that were decoded.
    """
    history: deque[np.ndarray] = deque(maxlen=HISTORY_LENGTH)
    previous_time = -math.inf
    with closing(open_video(source, stride=stride or 1)) as reader:
        if reader.is_live:
            raise InputError(source.name, "a live source has no end; record it to a file, and label that")
        for frame in reader:
            if stride is None and 0 <= frame.time - previous_time < MIN_INTERVAL_SECONDS:
                continue
            previous_time = frame.time
            pixels = frame.resize_to_rgb(THUMBNAIL_SIZE * SAMPLES_PER_THUMBNAIL_PIXEL)
            thumbnail = cv2.resize(pixels, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
            if all(_differ_visibly(thumbnail, earlier) for earlier in reversed(history)):
                history.append(thumbnail)
                yield frame


def _differ_visibly(thumbnail_a: np.ndarray, thumbnail_b: np.ndarray) -> bool:
    return bool((cv2.absdiff(thumbnail_a, thumbnail_b).max(-1) > MIN_PIXEL_DIFFERENCE).mean() >= MIN_CHANGED_FRACTION)
