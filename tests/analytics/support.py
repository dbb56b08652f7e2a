from dataclasses import replace

import numpy as np

from lookonce import Result
from tests.helpers import make_detections

FRAME_RATE = 10


def make_result(frame, center, class_id=0, scale=1, **fields):
    """Return a frame with track 1 as a 40x40 box at `center`, or an empty frame if that is None."""
    boxes = [] if center is None else [(np.tile(center, 2) + [-20, -20, 20, 20]) * scale]
    detections = make_detections(boxes, [0.9] * len(boxes), np.full(len(boxes), class_id))
    detections = replace(detections, track_ids=np.ones(len(boxes), int))
    geometry = {"width": 400 * scale, "height": 400 * scale}
    return Result(
        **vars(detections), **geometry, **fields, source="clip", image=b"", frame=frame, time=frame / FRAME_RATE
    )


def collect_events(counter, centers, stride=1):
    """Move one track through `centers`, finish the sequence, and return all events."""
    results = [make_result(frame, center) for frame, center in enumerate(centers)]
    return [event for result in results[::stride] for event in counter.update(result)] + counter.finish()
