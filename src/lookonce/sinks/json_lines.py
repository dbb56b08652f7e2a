"""One line of JSON for each image or frame."""

import json

from lookonce.core.outputs import FileKind
from lookonce.inference.result import Result
from lookonce.sinks.base import Sink, SinkContext
from lookonce.sinks.line_writer import LineWriter
from lookonce.sinks.sequence_state import SequenceState


class JsonLinesSink(Sink):
    file_kind = FileKind(
        "a file of detections in JSON lines", rb'\A\{"source": "[^\n]*", "width": [^\n]*"detections": '
    )

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context)
        assert self.config.json
        self._writer = LineWriter(self.config.json)

    def write(self, result: Result, state: SequenceState) -> None:
        self._writer.write(json.dumps(result.to_dict()) + "\n")

    def close(self) -> None:
        self._writer.close()
