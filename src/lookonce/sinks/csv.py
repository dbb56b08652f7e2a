"""CSV files of detections and of events."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lookonce.analytics.events import EVENT_COLUMNS
from lookonce.core.outputs import FileKind
from lookonce.inference.result import ROW_COLUMNS, Result
from lookonce.sinks.base import Sink, SinkContext
from lookonce.sinks.line_writer import LineWriter
from lookonce.sinks.sequence_state import SequenceState

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell


def _make_csv_kind(description: str, columns: Sequence[str]) -> FileKind:
    return FileKind(description, rf"\A{','.join(columns)}\r?\n".encode())


class _CsvSink(Sink):
    """Writes the header with the first result, even if that has no rows."""

    def __init__(self, context: SinkContext, path: str | Path | None, columns: Sequence[str]) -> None:
        super().__init__(context)
        assert path
        self._writer = LineWriter(path)
        self._pending_header = ",".join(columns) + "\r\n"

    def close(self) -> None:
        self._writer.close()

    def _write_rows(self, rows: list[dict[str, Any]]) -> None:
        if rows or self._pending_header:
            buffer = io.StringIO()
            csv.writer(buffer).writerows(map(escape_formula, row.values()) for row in rows)
            self._writer.write(self._pending_header + buffer.getvalue())
            self._pending_header = ""


class DetectionCsvSink(_CsvSink):
    file_kind = _make_csv_kind("a CSV file of detections", ROW_COLUMNS)

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context, context.config.csv, ROW_COLUMNS)

    def write(self, result: Result, state: SequenceState) -> None:
        self._write_rows(result.to_rows())


class EventCsvSink(_CsvSink):
    file_kind = _make_csv_kind("a CSV file of events", EVENT_COLUMNS)

    def __init__(self, context: SinkContext) -> None:
        super().__init__(context, context.config.events, EVENT_COLUMNS)

    def write(self, result: Result, state: SequenceState) -> None:
        self.end_sequence(state)

    def end_sequence(self, state: SequenceState) -> None:
        self._write_rows([event.to_row() for event in state.events])
