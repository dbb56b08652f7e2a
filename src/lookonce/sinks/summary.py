"""The terminal output: a line for each image; for a video, a line when its labels change, and its final counts."""

import logging
from collections import Counter

from lookonce.core.detections import format_counts
from lookonce.core.text import escape_control_characters
from lookonce.inference.result import Result
from lookonce.sinks.base import Sink, SinkContext
from lookonce.sinks.line_writer import write_stdout
from lookonce.sinks.sequence_state import SequenceState

MAX_LISTED_DETECTIONS = 6  # more are counted by class

log = logging.getLogger(__name__)


class SummarySink(Sink):
    """If another sink uses standard output, only the final counts are written, to the log."""

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        self._is_quiet = bool(self.config.get_stdout_parameters())
        self._previous_counts: dict[int, Counter[str]] = {}

    def write(self, result: Result, state: SequenceState) -> None:
        if self._is_quiet:
            return
        labels = result.labels
        counts = Counter(labels)
        if result.video_frame is not None:
            if counts != self._previous_counts.get(state.sequence):
                self._previous_counts[state.sequence] = counts
                self._print_line(f"{result.source} at {result.time:.2f} s: {_describe_counts(counts)}")
        elif 0 < len(result) <= MAX_LISTED_DETECTIONS:
            items = [f"{label} {score:.2f}" for label, score in zip(labels, result.scores, strict=True)]
            self._print_line(f"{result.source}: {', '.join(items)}")
        else:
            self._print_line(f"{result.source}: {_describe_counts(counts)}")

    def end_sequence(self, state: SequenceState) -> None:
        self._previous_counts.pop(state.sequence, None)
        prefix = f"{state.name}: {state.frame_count} frames"
        if state.object_counter:
            self._print_line(f"{prefix}; objects tracked: {_describe_counts(state.object_counter.counts)}")
        elif state.is_video:
            self._print_line(prefix)
        for counter in state.counters:
            self._print_line(f"{state.name}: {counter.format_summary()}")

    def _print_line(self, line: str) -> None:
        if self._is_quiet:
            log.info("%s", line)
        else:
            write_stdout(escape_control_characters(line) + "\n")


def _describe_counts(counts: Counter[str]) -> str:
    return format_counts(counts) or "nothing found"
