"""Images and videos with their annotations drawn."""

from contextlib import ExitStack
from pathlib import Path

from lookonce.core.errors import TooLargeError
from lookonce.core.files import UniqueNameAllocator
from lookonce.inference.result import Result
from lookonce.media.drawing import draw_annotations, render_annotations
from lookonce.media.encoding import MAX_JPEG_SIDE
from lookonce.media.sources import get_source_stem
from lookonce.media.video.writer import VideoWriter, check_frame_size
from lookonce.sinks.base import SinkContext
from lookonce.sinks.image_files import ImageFileSink
from lookonce.sinks.sequence_state import SequenceState


class AnnotatedMediaSink(ImageFileSink):
    """Never overwrites a file: a name that is in use gets a number."""

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        assert self.config.save
        self._directory = Path(self.config.save)
        self._names = UniqueNameAllocator()
        self._video_writers: dict[int, VideoWriter] = {}
        self._refused_sequences: set[int] = set()

    def write(self, result: Result, state: SequenceState) -> None:
        overlay = state.build_overlay(result)
        if frame := result.video_frame:
            try:
                check_frame_size(frame, result.source)
            except TooLargeError as error:
                if state.sequence not in self._refused_sequences:
                    self._refused_sequences.add(state.sequence)
                    self.on_error(error)
                return
            self._get_video_writer(result).write_frame(frame, lambda canvas: draw_annotations(canvas, result, overlay))
            return
        suffix = Path(result.source).suffix
        if max(result.width, result.height) > MAX_JPEG_SIDE:
            suffix = ".png"
        path = self._reserve_path(result, suffix if suffix.lower() in (".jpg", ".jpeg", ".png") else ".jpg")
        self.submit_images([path], lambda: [render_annotations(result.picture(), result, overlay)])

    def end_sequence(self, state: SequenceState) -> None:
        if writer := self._video_writers.pop(state.sequence, None):
            writer.close()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(super().close)
            for writer in self._video_writers.values():
                stack.enter_context(writer)

    def _get_video_writer(self, result: Result) -> VideoWriter:
        if result.sequence not in self._video_writers:
            self._video_writers[result.sequence] = VideoWriter(self._reserve_path(result, ".mp4"))
        return self._video_writers[result.sequence]

    def _reserve_path(self, result: Result, suffix: str) -> Path:
        return self._names.reserve_file(self._directory, get_source_stem(result.source), suffix)
