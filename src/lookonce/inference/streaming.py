"""Schedules a stream: images and video files in order on all threads, and live sources concurrently."""

import itertools
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lookonce.core.concurrency import map_in_threads
from lookonce.core.errors import InputError
from lookonce.inference.interleaving import interleave_in_threads
from lookonce.inference.motion_gate import MotionGate
from lookonce.inference.pipeline import ImageSnapshot, Pipeline, snapshot_image
from lookonce.inference.postprocessing import PostProcessor
from lookonce.inference.result import Result
from lookonce.inference.runtimes.factory import ModelError
from lookonce.inference.sequences import ImageSequence, InputSequence
from lookonce.media.video.reader import VideoReader, open_video
from lookonce.media.video.source import VideoSource
from lookonce.tracking.byte_track import LOW_SCORE, Tracker

if TYPE_CHECKING:
    from lookonce.media.video.frame import Frame

MAX_CONCURRENT_CONNECTS = 32
SLOW_IMAGE_SECONDS = 0.005  # an iterable that takes this long for an image is probably waiting for a camera


@dataclass(frozen=True)
class SequenceEnd:
    """Follows the last result of a sequence."""

    sequence: int


type Outcome = Result | InputError
type StreamItem = Result | InputError | SequenceEnd


def detect_images(pipeline: Pipeline, images: ImageSequence, postprocessor: PostProcessor) -> Generator[Outcome]:
    """Yield a result or an error for each image, in order, using all threads."""

    def take_snapshot(image: object) -> ImageSnapshot | InputError:
        # This runs before the next image is requested, since a generator may reuse its buffer.
        try:
            return image if isinstance(image, InputError) else snapshot_image(image)  # type: ignore[arg-type]
        except InputError as error:
            return error

    def detect_snapshot(snapshot: ImageSnapshot | InputError) -> Outcome:
        if isinstance(snapshot, InputError):
            return snapshot
        try:
            return pipeline.detect_image(snapshot, postprocessor, stream_count)
        except ModelError:
            raise
        except InputError as error:
            return error

    snapshots: Iterator[ImageSnapshot | InputError] = map(take_snapshot, images)
    first_snapshots = list(itertools.islice(snapshots, 2))
    if len(first_snapshots) < 2:
        stream_count = 1
        yield from map(detect_snapshot, first_snapshots)
    else:
        stream_count = pipeline.stream_count
        snapshots = itertools.chain(first_snapshots, snapshots)
        yield from map_in_threads(detect_snapshot, snapshots, stream_count, SLOW_IMAGE_SECONDS)


class StreamScheduler:
    """The state of one call of `Detector.stream`, whose docstring describes the arguments."""

    def __init__(
        self,
        pipeline: Pipeline,
        postprocessor: PostProcessor,
        track: bool,
        stride: int,
        frame_rate: float,
        motion_gate: bool,
    ) -> None:
        self._pipeline = pipeline
        self._score = postprocessor.score
        self._postprocessor = postprocessor.apply_overrides(min(LOW_SCORE, self._score)) if track else postprocessor
        self._track = track
        self._stride = stride
        self._frame_rate = frame_rate
        self._has_motion_gate = motion_gate
        self._live_readers: list[VideoReader] = []
        self._is_interrupted = False
        self._connect_semaphore = threading.Semaphore(MAX_CONCURRENT_CONNECTS)
        self._inference_semaphore = threading.Semaphore(pipeline.stream_count)

    def run_sequences(self, sequences: Iterator[InputSequence], is_finite: bool) -> Generator[StreamItem]:
        """Process `sequences` in order. If `is_finite`, they are read ahead so that live sources can run together."""
        numbered_sequences: Iterable[tuple[int, InputSequence]] = enumerate(sequences)
        for index, sequence in numbered_sequences:
            if is_finite and _may_be_live(sequence):
                remaining = {index: sequence} | {
                    index: other if isinstance(other, VideoSource) else list(other)
                    for index, other in numbered_sequences
                }
                if len(remaining) > 1:
                    yield from self._run_concurrently(remaining)
                    return
            yield from self._run_sequence(index, sequence)

    def _run_concurrently(self, sequences: dict[int, InputSequence]) -> Generator[StreamItem]:
        """Give each live source a thread. One more thread processes the other sequences in order."""
        # Only opening a URL shows whether it is live or a file.
        is_deferred = {index: Future[bool]() for index, sequence in sequences.items() if _may_be_live(sequence)}

        def run_if_live(index: int, video: VideoSource) -> Generator[StreamItem]:
            try:
                with self._connect_semaphore:
                    reader = open_video(video, stride=self._stride)
            except BaseException as error:
                is_deferred[index].set_result(False)
                if not isinstance(error, InputError):
                    raise
                yield error
                return
            with closing(reader):
                is_deferred[index].set_result(not reader.is_live)
                if reader.is_live:
                    self._live_readers.append(reader)
                    if not self._is_interrupted:
                        outcomes = self._detect_frames(reader, video.name, self._pipeline.stream_count)
                        yield from self._finalize_outcomes(index, outcomes)

        def run_in_order() -> Generator[StreamItem]:
            for index, sequence in sequences.items():
                if index not in is_deferred or is_deferred[index].result():
                    yield from self._run_sequence(index, sequence)

        self._pipeline.get_forward(self._pipeline.stream_count)
        generators = [run_if_live(index, sequences[index]) for index in is_deferred]  # type: ignore[arg-type]
        yield from interleave_in_threads([*generators, run_in_order()], self._interrupt_live_readers)

    def _interrupt_live_readers(self) -> None:
        self._is_interrupted = True
        for reader in self._live_readers:
            reader.close()

    def _run_sequence(self, index: int, sequence: InputSequence) -> Generator[StreamItem]:
        outcomes = self._detect_video(sequence) if isinstance(sequence, VideoSource) else self._detect_images(sequence)
        return self._finalize_outcomes(index, outcomes)

    def _finalize_outcomes(self, index: int, outcomes: Generator[Outcome]) -> Generator[StreamItem]:
        """Track one sequence's results, and mark them with its index."""
        tracker = Tracker(self._score) if self._track else None
        has_results = False
        with closing(outcomes):
            for outcome in outcomes:
                if isinstance(outcome, Result):
                    has_results = True
                    outcome = replace(outcome, sequence=index) if index else outcome
                    outcome = tracker.update(outcome) if tracker else outcome
                yield outcome
        if has_results:
            yield SequenceEnd(index)

    def _detect_images(self, images: ImageSequence) -> Generator[Outcome]:
        frame_indices: deque[int] = deque()

        def select_images() -> ImageSequence:
            for frame_index, image in enumerate(images):
                if frame_index % self._stride == 0 or isinstance(image, InputError):
                    frame_indices.append(frame_index)
                    yield image

        with closing(detect_images(self._pipeline, select_images(), self._postprocessor)) as outcomes:
            for outcome in outcomes:
                frame_index = frame_indices.popleft()
                if self._track and isinstance(outcome, Result):
                    outcome = replace(outcome, frame=frame_index, time=frame_index / self._frame_rate)
                yield outcome

    def _detect_video(self, video: VideoSource) -> Generator[Outcome]:
        try:
            reader = open_video(video, stride=self._stride)
        except InputError as error:
            yield error
            return
        with closing(reader):
            # A single live source uses all threads for its newest frame, which minimizes latency.
            yield from self._detect_frames(reader, video.name, 1 if reader.is_live else self._pipeline.stream_count)

    def _detect_frames(self, reader: VideoReader, name: str, stream_count: int) -> Generator[Outcome]:
        def detect_frame(item: tuple[Frame, bool]) -> Result | Frame:
            frame, needs_detection = item
            if not needs_detection:
                return frame
            with self._inference_semaphore if reader.is_live else nullcontext():
                return self._pipeline.detect_frame(frame, name, self._postprocessor, stream_count)

        gate = MotionGate() if self._has_motion_gate else None
        items = ((frame, gate is None or gate.needs_detection(frame)) for frame in reader)
        if reader.is_live:
            self._pipeline.get_forward(stream_count)  # compiles now, so that the first frame does not wait for it
            outputs = (detect_frame(item) for item in items)
        else:
            outputs = map_in_threads(detect_frame, items, stream_count)
        try:
            with closing(outputs):
                for output in outputs:
                    if isinstance(output, Result):
                        detected = output[:] if gate else output  # a copy, since the consumer may modify its arrays
                        yield output
                    else:  # the gate always passes the first frame
                        yield replace(detected[:], image=output, frame=output.index, time=output.time)
        except ModelError:
            raise
        except InputError as error:
            yield error


def _may_be_live(sequence: InputSequence) -> bool:
    return isinstance(sequence, VideoSource) and sequence.kind != "file"
