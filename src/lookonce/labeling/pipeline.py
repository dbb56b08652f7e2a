"""Computes the candidates of every image and distinct video frame, in parallel."""

import logging
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch

from lookonce.core.concurrency import map_in_threads
from lookonce.core.detections import Detections
from lookonce.core.errors import ErrorHandler, InputError
from lookonce.core.files import read_bytes, write_file
from lookonce.core.progress import show_progress
from lookonce.labeling.cache import CandidateCache
from lookonce.labeling.config import JPEG_QUALITY, MAX_INPUT_SIZE
from lookonce.labeling.frames import read_distinct_frames
from lookonce.labeling.open_vocabulary import OpenVocabularyDetector
from lookonce.labeling.thresholds import select_candidates
from lookonce.media.encoding import encode_image
from lookonce.media.images import MAX_FILE_BYTES, open_image, read_image
from lookonce.media.sources import get_source_stem
from lookonce.media.video.source import VideoSource
from lookonce.training.cpu_optimization import retain_freed_memory

MAX_STREAMS = 8

type LabelInput = str | VideoSource

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageCandidates:
    """An image file, its upright size in pixels, and its candidates."""

    path: str
    width: int
    height: int
    candidates: Detections
    is_cached: bool


@dataclass
class CandidatePipeline:
    """Runs `detector` on the images that `cache` lacks. Video frames are extracted into `frame_directory`."""

    detector: OpenVocabularyDetector
    class_names: Sequence[str]
    cache: CandidateCache
    frame_directory: Path
    thread_count: int

    def process_inputs(
        self, inputs: Sequence[LabelInput], stride: int | None, on_error: ErrorHandler
    ) -> list[ImageCandidates]:
        """Return the candidates of each readable image, in order, and pass the other inputs' errors to `on_error`."""
        # One image per thread is faster than a batch on all threads, which synchronize after every operation.
        stream_count = min(self.thread_count, MAX_STREAMS) if self.detector.is_thread_safe else 1
        has_video = any(isinstance(item, VideoSource) for item in inputs)
        retain_freed_memory()
        previous_thread_count = torch.get_num_threads()
        torch.set_num_threads(self.thread_count // stream_count)
        images: list[ImageCandidates] = []
        try:
            paths = self._iterate_image_paths(inputs, stride)
            with closing(paths), closing(map_in_threads(self._process_image, paths, stream_count)) as outcomes:
                for outcome in show_progress(outcomes, None if has_video else len(inputs), log_progress=True):
                    if isinstance(outcome, InputError):
                        on_error(outcome)
                    else:
                        images.append(outcome)
        finally:
            torch.set_num_threads(previous_thread_count)
        if cached_count := sum(image.is_cached for image in images):
            log.info("%d of %d images were processed before, or are duplicates", cached_count, len(images))
        return images

    def _iterate_image_paths(self, inputs: Sequence[LabelInput], stride: int | None) -> Generator[str | InputError]:
        for index, item in enumerate(inputs):
            if not isinstance(item, VideoSource):
                yield item
                continue
            try:
                for frame in read_distinct_frames(item, stride):
                    path = self.frame_directory / str(index) / f"{get_source_stem(item.name)}_{frame.index:06}.jpg"
                    write_file(path, encode_image(frame.to_rgb(), ".jpg", JPEG_QUALITY))
                    yield str(path)
            except InputError as error:
                yield error

    def _process_image(self, path: str | InputError) -> ImageCandidates | InputError:
        if isinstance(path, InputError):
            return path
        try:
            image = open_image(read_bytes(path, MAX_FILE_BYTES), path)
            key = self.cache.compute_key(image.data)
            candidates = self.cache.read_candidates(key)
            is_cached = candidates is not None
            if candidates is None:
                boxes, scores = self.detector.predict(read_image(image, MAX_INPUT_SIZE).pixels)
                candidates = select_candidates(boxes, scores, self.class_names, image.width, image.height)
                self.cache.write_candidates(key, candidates)
        except InputError as error:
            return error
        return ImageCandidates(path, image.width, image.height, candidates, is_cached)
