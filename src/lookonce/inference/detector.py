"""The Detector: the public interface to inference."""

from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import closing
from typing import overload

from lookonce.core.arguments import check_integer, check_number
from lookonce.core.errors import ErrorHandler, InputError, UsageError, raise_error
from lookonce.core.model_registry import DEFAULT_MODEL, ModelLike, ResolvedModel, resolve_model
from lookonce.inference.config import RuntimeConfig, parse_device
from lookonce.inference.input_size import InputSize, resolve_input_size
from lookonce.inference.pipeline import Pipeline, snapshot_image
from lookonce.inference.postprocessing import DEFAULT_IOU, DEFAULT_SCORE, ClassSelector, PostProcessor
from lookonce.inference.result import Result
from lookonce.inference.runtimes.factory import create_runtime
from lookonce.inference.sequences import check_single_image, is_image_batch, split_into_sequences
from lookonce.inference.streaming import SequenceEnd, StreamScheduler, detect_images
from lookonce.inference.tiling import MIN_TILE_SIZE
from lookonce.media.images import ImageLike
from lookonce.media.sources import Source
from lookonce.tracking.byte_track import DEFAULT_FRAME_RATE


class Detector:
    """Detects objects in images, videos and streams. Threads may share one Detector.

    Args:
        model: A bundled name, an ONNX or safetensors file, a training run's directory, what `train` or `export`
            returned, or another Detector, whose model is opened again.
        score: The score threshold.
        iou: The IoU threshold of non-maximum suppression.
        classes: The classes to keep: a name, an id, "a,b", or a list of names and ids. The default is all.
        agnostic: Whether overlapping boxes of different classes suppress each other.
        size: The network's input, as a side, (width, height) or "WxH". A larger one detects smaller objects.
        tile: Also detect in overlapping tiles of this many pixels, for small objects in large images.
        runtime: "onnx", "openvino", "torch", or "auto" for the fastest that works.
        device: "cpu", "cuda", "cuda:1", "mps", "coreml", or with OpenVINO "gpu" or "npu".
        precision: "float32", "bfloat16", "int8", or "auto" for the fastest.
        threads: The number of CPU threads. The default is the available CPUs, within a container's quota.

    Attributes:
        classes: The model's class names, by class id.
        input_size: The network's input, as (width, height).
        runtime: The runtime in use, with `.name`, `.device` and `.precision`.

    Raises:
        LookonceError: The model cannot be opened, or an argument is invalid.
    """

    def __init__(
        self,
        model: ModelLike | Detector = DEFAULT_MODEL,
        *,
        score: float = DEFAULT_SCORE,
        iou: float = DEFAULT_IOU,
        classes: ClassSelector | None = None,
        agnostic: bool = False,
        size: InputSize | None = None,
        tile: int | None = None,
        runtime: str = "auto",
        device: str | int | None = None,
        precision: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.tile = None if tile is None else check_integer("tile", tile, MIN_TILE_SIZE)
        config = RuntimeConfig(runtime, parse_device(device), precision, threads)
        self.resolved_model: ResolvedModel = resolve_model(model)
        self.model = self.resolved_model.name
        self.runtime = create_runtime(self.resolved_model, config)
        self.classes = self.runtime.metadata.classes
        self.postprocessor = PostProcessor(self.classes).apply_overrides(score, iou, classes, agnostic)
        self.input_size = resolve_input_size(self.runtime.metadata, size)
        self.thread_count = config.thread_count
        self._pipeline = Pipeline(self.runtime, self.input_size, self.tile, self.thread_count)
        self.stream_count = self._pipeline.stream_count

    @property
    def size(self) -> int | tuple[int, int]:
        """The side of a square input, or else (width, height)."""
        width, height = self.input_size
        return width if width == height else self.input_size

    def __repr__(self) -> str:
        width, height = self.input_size
        runtime = f"{self.runtime.name} on {self.runtime.device}, {self.runtime.precision}"
        return f"<Detector {self.model}, {len(self.classes)} classes, {width}x{height}, {runtime}>"

    @overload
    def __call__(  # type: ignore[overload-overlap]  # a str is a Sequence too
        self,
        image: ImageLike,
        *,
        score: float | None = None,
        iou: float | None = None,
        classes: ClassSelector | None = None,
        agnostic: bool | None = None,
    ) -> Result: ...

    @overload
    def __call__(
        self,
        image: Sequence[ImageLike],
        *,
        score: float | None = None,
        iou: float | None = None,
        classes: ClassSelector | None = None,
        agnostic: bool | None = None,
    ) -> list[Result]: ...

    def __call__(
        self,
        image: ImageLike | Sequence[ImageLike],
        *,
        score: float | None = None,
        iou: float | None = None,
        classes: ClassSelector | None = None,
        agnostic: bool | None = None,
    ) -> Result | list[Result]:
        """Detect in one image, or in several. The keyword arguments override the Detector's for this call.

        Args:
            image: A path, a file's bytes, a Pillow image or an RGB array; pass OpenCV's as `frame[..., ::-1]`.
                A list or tuple of these, or an (N, height, width, 3) array, gives a list of results.

        Raises:
            LookonceError: An image cannot be read, or `image` is a video, directory or camera, which `stream` takes.
        """
        postprocessor = self.postprocessor
        if any(override is not None for override in (score, iou, classes, agnostic)):
            postprocessor = postprocessor.apply_overrides(score, iou, classes, agnostic)
        if not (isinstance(image, list | tuple) or is_image_batch(image)):
            return self.detect(check_single_image(image), postprocessor)
        results = []
        with closing(self.detect_each(map(check_single_image, image), postprocessor)) as outcomes:  # type: ignore[arg-type]
            for outcome in outcomes:
                if isinstance(outcome, InputError):
                    raise outcome
                results.append(outcome)
        return results

    def stream(
        self,
        sources: Source | Iterable[Source | list],
        *,
        track: bool = False,
        stride: int = 1,
        frame_rate: float = DEFAULT_FRAME_RATE,
        motion_gate: bool = False,
        on_error: ErrorHandler = raise_error,
        on_sequence_end: Callable[[int], object] | None = None,
        score: float | None = None,
        iou: float | None = None,
        classes: ClassSelector | None = None,
        agnostic: bool | None = None,
    ) -> Generator[Result]:
        """Yield a result for each image and frame, lazily and in order, using all threads.

        Each video is a sequence, and so is each run of consecutive images; when tracking, a directory or glob is its
        own. Live sources in a list run concurrently, and their results interleave: `result.sequence` tells
        them apart. `score`, `iou`, `classes` and `agnostic` override the Detector's for this call.

        Args:
            sources: An image, a file, a directory, a glob, a stream's URL, a camera's index, or an iterable of these.
            track: Whether to assign `track_ids`, with one `Tracker` per sequence.
            stride: Process only every Nth frame or image of a sequence.
            frame_rate: Frames per second of tracked images, which have no timestamps.
            motion_gate: Whether a video frame without visible change repeats the previous detections instead of
                running the network, for at most one second. It suits fixed cameras.
            on_error: Called with the error of an input that cannot be read; the stream then continues. The default
                raises it.
            on_sequence_end: Called with `result.sequence` after a sequence's last result.
        """
        scheduler = StreamScheduler(
            self._pipeline,
            self.postprocessor.apply_overrides(score, iou, classes, agnostic),
            track,
            check_integer("stride", stride, 1),
            check_number("frame_rate", frame_rate, 0.001),
            motion_gate,
        )
        for name, callback in {"on_error": on_error, "on_sequence_end": on_sequence_end or print}.items():
            if not callable(callback):
                raise UsageError(f"`{name}` must be a function, such as print, got {callback!r}")
        if isinstance(sources, Source) or not isinstance(sources, Iterable):
            sources = [sources]
        sequences = split_into_sequences(sources, separate_collections=track)
        items = scheduler.run_sequences(sequences, is_finite=isinstance(sources, Collection))

        def iterate_results() -> Generator[Result]:
            with closing(items):
                for item in items:
                    if isinstance(item, InputError):
                        on_error(item)
                    elif not isinstance(item, SequenceEnd):
                        yield item
                    elif on_sequence_end:
                        on_sequence_end(item.sequence)

        return iterate_results()

    def detect(
        self, image: ImageLike, postprocessor: PostProcessor, stream_count: int = 1, name: str | None = None
    ) -> Result:
        """Detect in one image, as one of `stream_count` concurrent calls. `name` replaces the image's own."""
        return self._pipeline.detect_image(snapshot_image(image, name), postprocessor, stream_count)

    def detect_each(self, images: Iterable[ImageLike], postprocessor: PostProcessor) -> Generator[Result | InputError]:
        """Yield a result or an error for each image, in order, using all threads."""
        return detect_images(self._pipeline, images, postprocessor)
