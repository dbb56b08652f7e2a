"""The inference pipeline for one image or frame: decoding, preprocessing, the network, post-processing and tiling."""

import os
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from lookonce.core.concurrency import map_in_threads
from lookonce.core.detections import Detections
from lookonce.core.files import read_bytes
from lookonce.inference.postprocessing import PostProcessor
from lookonce.inference.result import Result
from lookonce.inference.runtimes.base import Forward
from lookonce.inference.runtimes.factory import FallbackRuntime
from lookonce.inference.tiling import detect_in_tiles
from lookonce.media.images import MAX_FILE_BYTES, EncodedImage, ImageLike, get_image_name, read_image
from lookonce.media.pixels import resize_image

if TYPE_CHECKING:
    from lookonce.media.video.frame import Frame

MAX_STREAMS = 8  # with more, the GIL limits throughput, so each stream gets more threads instead


class ImageSnapshot(NamedTuple):
    """An input that its caller can no longer modify. An array in it is upright (height, width, 3) uint8 RGB."""

    image: ImageLike
    name: str


def snapshot_image(image: ImageLike, name: str | None = None) -> ImageSnapshot:
    """Copy `image` if it is a mutable buffer. A file is not read yet. Raises InputError for an invalid array."""
    name = name or get_image_name(image)
    if isinstance(image, np.ndarray | Image.Image):
        pixels = read_image(image, name=name).pixels
        is_shared = isinstance(image, np.ndarray) and np.may_share_memory(pixels, image)
        return ImageSnapshot(pixels.copy() if is_shared else pixels, name)
    return ImageSnapshot(bytes(image) if isinstance(image, bytearray | memoryview) else image, name)


class Pipeline:
    """Runs one model on single images and frames. It is thread-safe.

    Its methods take `stream_count`, the number of calls that run concurrently and share the CPU threads.

    Attributes:
        stream_count: The concurrency with the highest throughput: one thread per image avoids synchronization.
    """

    def __init__(
        self, runtime: FallbackRuntime, input_size: tuple[int, int], tile_size: int | None, thread_count: int
    ) -> None:
        self.stream_count = min(thread_count, MAX_STREAMS)
        self._runtime = runtime
        self._input_size = input_size
        self._tile_size = tile_size
        self._forward_by_stream_count: dict[int, Forward] = {}
        self._compile_lock = threading.Lock()

    def get_forward(self, stream_count: int) -> Forward:
        """Return the network for this concurrency. The first call compiles it."""
        with self._compile_lock:
            if stream_count not in self._forward_by_stream_count:
                forward = self._runtime.compile(self._input_size, stream_count)
                self._forward_by_stream_count[stream_count] = forward
            return self._forward_by_stream_count[stream_count]

    def detect_image(self, snapshot: ImageSnapshot, postprocessor: PostProcessor, stream_count: int) -> Result:
        """Decode one image and detect in it. Raises InputError if it cannot be read."""
        image, name = snapshot
        if isinstance(image, str | os.PathLike):
            image = read_bytes(os.fspath(image), MAX_FILE_BYTES)
        decoded = read_image(image, None if self._tile_size else max(self._input_size), name)
        width = decoded.width
        height = decoded.height
        if self._needs_tiles(width, height):
            detections = self._detect_tiled(decoded.pixels, postprocessor, stream_count)
        else:
            network_input = resize_image(decoded.pixels, self._input_size)
            detections = self._run_network(network_input, width, height, postprocessor, stream_count)
        content = image.data if isinstance(image, EncodedImage) else image
        return Result(**vars(detections), source=name, width=width, height=height, image=content)  # type: ignore[arg-type]

    def detect_frame(self, frame: Frame, source: str, postprocessor: PostProcessor, stream_count: int) -> Result:
        """Detect in one frame of the video named `source`."""
        if self._needs_tiles(frame.width, frame.height):
            detections = self._detect_tiled(frame.to_rgb(), postprocessor, stream_count)
        else:
            network_input = frame.resize_to_rgb(self._input_size)
            detections = self._run_network(network_input, frame.width, frame.height, postprocessor, stream_count)
        return Result(
            **vars(detections),
            source=source,
            width=frame.width,
            height=frame.height,
            image=frame,
            frame=frame.index,
            time=frame.time,
        )

    def _needs_tiles(self, width: int, height: int) -> bool:
        return self._tile_size is not None and max(width, height) > self._tile_size

    def _run_network(
        self, network_input: np.ndarray, width: int, height: int, postprocessor: PostProcessor, stream_count: int
    ) -> Detections:
        """Detect in (input height, input width, 3) uint8 RGB, which is an image of `width` x `height`, resized."""
        boxes, scores = self.get_forward(stream_count)(network_input[None])
        return postprocessor.select_detections(boxes[0], scores[0], self._input_size, width, height)

    def _detect_tiled(self, pixels: np.ndarray, postprocessor: PostProcessor, stream_count: int) -> Detections:
        def detect_region(region: np.ndarray) -> Detections:
            height, width = region.shape[:2]
            network_input = resize_image(region, self._input_size)
            return self._run_network(network_input, width, height, postprocessor, self.stream_count)

        def detect_regions(regions: Iterable[np.ndarray]) -> Iterable[Detections]:
            if stream_count > 1:  # other images already occupy the other threads
                return map(detect_region, regions)
            return map_in_threads(detect_region, regions, self.stream_count)

        assert self._tile_size is not None
        return detect_in_tiles(pixels, self._tile_size, detect_regions, postprocessor.iou, postprocessor.agnostic)
