"""The function behind `lookonce detect`."""

from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from lookonce.core.errors import ErrorHandler, UsageError, raise_error
from lookonce.core.outputs import Output, check_outputs, check_writable
from lookonce.core.progress import show_progress
from lookonce.inference.detector import Detector
from lookonce.inference.postprocessing import resolve_class_ids
from lookonce.inference.result import Result
from lookonce.media.sources import Input, Source, get_input_path, has_media_suffix, list_sources
from lookonce.media.video.source import DEFAULT_RECONNECT_TIMEOUT, VideoSource
from lookonce.sinks.base import Sink, SinkContext, StopRequested
from lookonce.sinks.config import OutputConfig
from lookonce.sinks.registry import get_enabled_sinks
from lookonce.sinks.sequence_state import SequenceState


def process_sources(
    detector: Detector,
    sources: Source | Iterable[Source],
    config: OutputConfig,
    *,
    track: bool = False,
    stride: int = 1,
    motion_gate: bool = False,
    reconnect_timeout: float = DEFAULT_RECONNECT_TIMEOUT,
    on_error: ErrorHandler = raise_error,
) -> None:
    """Detect in `sources`, and write the results to every output in `config`.

    The sources are listed and the outputs are checked first. After any exception, including KeyboardInterrupt, the
    outputs are closed with the results so far.

    Args:
        detector: The model and its thresholds.
        sources: As for `Detector.stream`, but finite.
        config: The outputs.
        track: Whether to assign track ids. Lines and zones imply it.
        stride: Process only every Nth frame or image of a sequence.
        motion_gate: As for `Detector.stream`.
        reconnect_timeout: For how many seconds to retry after a live source disconnects.
        on_error: Called with the error of an input that cannot be read; the run then continues.

    Raises:
        UsageError: An argument is invalid, or an output would overwrite an input or a file of another kind.
        InputError: An output cannot be written.
    """
    sink_classes = get_enabled_sinks(config)
    listed_sources = list_sources(
        [sources] if isinstance(sources, Source) else sources,
        reconnect_timeout=reconnect_timeout,
        output_directories=[getattr(config, name) for name, sink in sink_classes.items() if sink.writes_directory],
    )
    inputs = [item for source in listed_sources for item in source]
    _check_destinations(config, sink_classes, inputs, detector)
    dispatcher = _Dispatcher(config, detector)
    results = detector.stream(
        listed_sources,
        track=track or bool(config.counters),
        stride=stride,
        motion_gate=motion_gate,
        classes=dispatcher.detected_class_ids,
        on_error=on_error,
        on_sequence_end=dispatcher.end_sequence,
    )
    with suppress(StopRequested), ExitStack() as stack:
        context = SinkContext(config, Path(detector.resolved_model.name).name, detector.classes, on_error)
        dispatcher.sinks = [stack.enter_context(closing(sink_class(context))) for sink_class in sink_classes.values()]
        stack.enter_context(closing(results))
        stack.callback(dispatcher.end_open_sequences)
        has_video = any(isinstance(item, VideoSource) for item in inputs)
        total, unit = (None, "frame") if has_video else (-(-len(inputs) // stride), "image")
        for result in show_progress(results, total, unit) if config.summary else results:
            dispatcher.write(result)


def _check_destinations(
    config: OutputConfig, sink_classes: dict[str, type[Sink]], inputs: list[Input], detector: Detector
) -> None:
    outputs = []
    for name, sink_class in sink_classes.items():
        destination = getattr(config, name)
        if sink_class.writes_directory:
            check_writable(destination, name)
            if has_media_suffix(destination) and not Path(destination).is_dir():
                raise UsageError(f"`{name}` takes a directory, but {destination} is the name of an image or a video")
        elif sink_class.file_kind:
            if has_media_suffix(destination):
                raise UsageError(f"`{name}` writes text, but {destination} is the name of an image or a video")
            outputs.append(Output(name, destination, sink_class.file_kind))
    check_outputs(*outputs, inputs=[detector.resolved_model.onnx_path, *map(get_input_path, inputs)])


class _Dispatcher:
    """Updates the state of each result's sequence, and passes both to every sink.

    Attributes:
        detected_class_ids: The classes to detect, if the blurred ones must be added to the detector's; otherwise None.
    """

    def __init__(self, config: OutputConfig, detector: Detector) -> None:
        self.sinks: list[Sink] = []
        self._config = config
        self._states: dict[int, SequenceState] = {}
        self._blurred_class_ids = [] if config.blur is None else resolve_class_ids(config.blur, detector.classes)
        if config.blur is not None and not self._blurred_class_ids:
            raise UsageError("`blur` must name at least one class")
        self._reported_class_mask = detector.postprocessor.class_mask
        self.detected_class_ids = None
        if self._blurred_class_ids and self._reported_class_mask is not None:
            self.detected_class_ids = [*np.flatnonzero(self._reported_class_mask).tolist(), *self._blurred_class_ids]

    def write(self, result: Result) -> None:
        if result.sequence not in self._states:
            self._states[result.sequence] = SequenceState(result, self._config, self._blurred_class_ids)
        state = self._states[result.sequence]
        if state.blur_regions:
            state.blur_regions.update(result)
            if self._reported_class_mask is not None:
                result = result[self._reported_class_mask[result.class_ids]]
        state.update(result)
        for sink in self.sinks:
            sink.write(result, state)

    def end_sequence(self, sequence: int) -> None:
        state = self._states.pop(sequence)
        state.finish()
        with ExitStack() as stack:  # one sink's failure does not affect the others
            for sink in reversed(self.sinks):
                stack.callback(sink.end_sequence, state)

    def end_open_sequences(self) -> None:
        with ExitStack() as stack:
            for sequence in reversed(self._states):
                stack.callback(self.end_sequence, sequence)
