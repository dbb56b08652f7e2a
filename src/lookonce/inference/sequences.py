"""Groups sources into sequences: the units that are decoded, tracked and counted separately."""

import io
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lookonce.core.errors import InputError, UsageError
from lookonce.media.images import ImageLike
from lookonce.media.sources import Source, expand_source, is_video_file
from lookonce.media.video.source import VideoSource, redact_credentials

type ImageSequence = Iterable[ImageLike | InputError]
type InputSequence = VideoSource | ImageSequence


def is_image_batch(source: object) -> bool:
    """Return whether `source` is an (N, H, W, C) array."""
    return isinstance(source, np.ndarray) and source.ndim == 4


def check_single_image(image: Any) -> ImageLike:
    """Return `image`. Raise a UsageError that refers to `stream` if it names a video, a camera or several files."""
    if isinstance(image, str | os.PathLike):
        path = os.fspath(image)
        if os.path.isfile(path):
            is_stream = is_video_file(path)
        else:
            first_input = next(expand_source(path))
            is_stream = os.path.isdir(path) or not (isinstance(first_input, InputError) or first_input == path)
    else:
        is_stream = isinstance(image, int | VideoSource | Iterator) and not isinstance(image, io.IOBase)
    if is_stream:
        name = redact_credentials(str(image))
        raise UsageError(f"{name} is not one image. Use: for result in detector.stream(source)")
    return image


def split_into_sequences(sources: Iterable[Source | list], separate_collections: bool) -> Iterator[InputSequence]:
    """Yield each video, and each run of consecutive images, lazily. A run must be consumed before the next item.

    Args:
        sources: Sources, or lists of inputs that `expand_source` has produced.
        separate_collections: Whether a source with several inputs, such as a directory, starts and ends a run.
    """

    def iterate_keyed_inputs() -> Iterator[tuple[object, ImageLike | VideoSource | InputError]]:
        for source_index, source in enumerate(sources):
            inputs = iter(source) if is_image_batch(source) else expand_source(source)  # type: ignore[arg-type]
            first_inputs = list(itertools.islice(inputs, 2))
            image_key = source_index if separate_collections and len(first_inputs) > 1 else None
            for item in itertools.chain(first_inputs, inputs):
                yield (object() if isinstance(item, VideoSource) else image_key), item

    for _, keyed_inputs in itertools.groupby(iterate_keyed_inputs(), key=lambda pair: pair[0]):
        inputs = (item for _, item in keyed_inputs)
        first_input = next(inputs)
        yield first_input if isinstance(first_input, VideoSource) else itertools.chain([first_input], inputs)  # type: ignore[arg-type]
