"""A Result: detections, with the image or video frame that they belong to."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lookonce.core.detections import MAX_REPR_CLASSES, Detections, format_counts
from lookonce.core.errors import UsageError
from lookonce.media.images import read_image
from lookonce.media.pixels import crop_boxes, resize_image

if TYPE_CHECKING:
    from lookonce.analytics.counter import RegionCounter
    from lookonce.media.video.frame import Frame

ROW_COLUMNS = ("source", "frame", "time", "track_id", "class_id", "label", "score", "x0", "y0", "x1", "y1")
MAX_NOTEBOOK_IMAGE_SIZE = 1280  # pixels on the longer side


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Detections):
    """Detections, with their image. It has every member of `Detections`, and a notebook displays it as an image.

    A result owns a copy of its input (for a file, the encoded bytes), so later changes to the input do not affect it.

    Attributes:
        source: The input's name.
        width: The upright image's width, in pixels.
        height: The upright image's height, in pixels.
        frame: The frame's index from 0, which skips dropped frames. None for an image that is not tracked.
        time: Seconds from the first frame. None for an image that is not tracked.
        sequence: Identifies the video or run of images within one call of `Detector.stream`.
        untracked: With tracking, the detections above `score` that have no id yet, or whose class was outvoted.
        first_boxes: With tracking, for each id that is new in this frame, the box in which its object first appeared.
    """

    source: str
    width: int
    height: int
    image: Frame | np.ndarray | bytes  # a video frame, upright RGB pixels, or an image file's content
    frame: int | None = None
    time: float | None = None
    sequence: int = 0
    untracked: Detections | None = None
    first_boxes: dict[int, list[float]] | None = None

    @property
    def video_frame(self) -> Frame | None:
        # The decoder's frame, from which the sinks write video without converting it to RGB.
        return None if isinstance(self.image, np.ndarray | bytes) else self.image

    def picture(self) -> np.ndarray:
        """Return the upright image without boxes, as a new (height, width, 3) uint8 RGB array."""
        return np.array(self._read_pixels())

    def plot(self, *counters: RegionCounter) -> np.ndarray:
        """Return the image with its boxes, and any given lines and zones, as a (height, width, 3) uint8 RGB array."""
        from lookonce.media.drawing import draw_detections

        for counter in counters:
            if not hasattr(counter, "format_caption"):
                raise UsageError(f"each argument of plot must be a LineCounter or a ZoneCounter, got {counter!r}")
        return draw_detections(self._read_pixels(), self, counters)

    def crops(self) -> list[np.ndarray]:
        """Return the pixels inside each box, as (height, width, 3) uint8 RGB arrays."""
        return crop_boxes(self._read_pixels(), self.boxes) if len(self) else []

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `plot()` to an image file. The suffix selects the format.

        Raises:
            LookonceError: `path` is the source image, has an unsupported suffix, or cannot be written.
        """
        from lookonce.media.encoding import write_image

        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"`path` must be a file path, got {path!r}")
        if os.path.exists(path) and os.path.exists(self.source) and os.path.samefile(path, self.source):
            raise UsageError(f"`path` would overwrite the source image {self.source}")
        write_image(os.fspath(path), self.plot())

    def to_rows(self) -> list[dict[str, Any]]:
        """Return one flat dictionary per detection, for `csv.DictWriter` or `pandas.DataFrame`.

        The keys are source, frame, time, track_id, class_id, label, score, x0, y0, x1 and y1. Missing values are None.
        """
        frame_values = (self.source, self.frame, None if self.time is None else round(self.time, 6))
        rows = [
            (
                *frame_values,
                record.get("track_id"),
                record["class_id"],
                record["label"],
                record["score"],
                *record["box"],
            )
            for record in self.to_records()
        ]
        return [dict(zip(ROW_COLUMNS, row, strict=True)) for row in rows]

    def to_dict(self) -> dict[str, Any]:
        """Return the record that `lookonce detect --json` writes as one line."""
        record: dict[str, Any] = {"source": self.source, "width": self.width, "height": self.height}
        if self.frame is not None and self.time is not None:
            record |= {"frame": self.frame, "time": round(self.time, 6)}
        return record | {"detections": self.to_records()}

    def __repr__(self) -> str:
        frame = "" if self.frame is None else f" frame {self.frame}"
        counts = format_counts(Counter(self.labels), MAX_REPR_CLASSES) or "no detections"
        return f"<Result {self.source}{frame}, {self.width}x{self.height}: {counts}>"

    def _repr_jpeg_(self) -> bytes:
        """IPython's display hook."""
        from lookonce.media.encoding import encode_image

        scale = min(1, MAX_NOTEBOOK_IMAGE_SIZE / max(self.width, self.height))
        display_size = (max(1, round(scale * self.width)), max(1, round(scale * self.height)))
        return encode_image(resize_image(self.plot(), display_size), ".jpg")

    def __getstate__(self) -> dict[str, Any]:
        """A decoder's frame cannot be serialized, so its pixels are."""
        return vars(self) | {"image": self.image if self.video_frame is None else self._read_pixels()}

    def _read_pixels(self) -> np.ndarray:
        if isinstance(self.image, bytes):
            return read_image(self.image, name=self.source).pixels
        return self.image if isinstance(self.image, np.ndarray) else self.image.to_rgb()
