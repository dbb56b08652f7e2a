"""The pixels of each detection, as LABEL/STEM[_FRAME]_N.jpg. N is "id" and the track id, or the detection's index."""

import re
from pathlib import Path

import numpy as np

from lookonce.core.files import UniqueNameAllocator
from lookonce.inference.result import Result
from lookonce.media.canvas import Canvas
from lookonce.media.encoding import MAX_JPEG_SIDE
from lookonce.media.pixels import get_box_views
from lookonce.media.sources import get_source_stem
from lookonce.sinks.base import SinkContext
from lookonce.sinks.image_files import ImageFileSink
from lookonce.sinks.sequence_state import SequenceState

MAX_DIRECTORY_NAME_LENGTH = 60

_WINDOWS_DEVICE_PATTERN = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def get_directory_name(label: str) -> str:
    """Return a class name as one path component that is valid on every operating system."""
    name = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|.]', "_", label[:MAX_DIRECTORY_NAME_LENGTH]).strip()
    return f"{name}_" if not name or _WINDOWS_DEVICE_PATTERN.fullmatch(name) else name


class CropSink(ImageFileSink):
    """Never overwrites a file: a name that is in use gets a number."""

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        assert self.config.save_crops
        names = UniqueNameAllocator()
        root = Path(self.config.save_crops)
        self._class_directories = [root / names.allocate(get_directory_name(name)) for name in context.class_names]
        self._stems = UniqueNameAllocator()
        self._video_stems: dict[int, str] = {}

    def write(self, result: Result, state: SequenceState) -> None:
        if not len(result):
            return
        stem = self._allocate_stem(result)
        numbers = range(len(result)) if result.track_ids is None else [f"id{id_}" for id_ in result.track_ids.tolist()]
        suffix = ".jpg" if max(result.width, result.height) <= MAX_JPEG_SIDE else ".png"
        paths = [
            UniqueNameAllocator().reserve_file(self._class_directories[class_id], f"{stem}_{number}", suffix)
            for class_id, number in zip(result.class_ids.tolist(), numbers, strict=True)
        ]
        blur_boxes = state.blur_boxes

        def render_crops() -> list[np.ndarray]:
            pixels = result.picture()
            if blur_boxes is not None:
                Canvas([pixels]).blur_boxes(blur_boxes)
            return get_box_views(pixels, result.boxes)

        self.submit_images(paths, render_crops)

    def _allocate_stem(self, result: Result) -> str:
        if result.video_frame is None:
            return self._stems.allocate(get_source_stem(result.source))
        if result.sequence not in self._video_stems:
            self._video_stems[result.sequence] = self._stems.allocate(get_source_stem(result.source))
        return f"{self._video_stems[result.sequence]}_{result.frame:06}"
