"""CSV: one row per box, as filename, width, height, class, xmin, ymin, xmax, ymax. Coordinates are 0-based pixels."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from lookonce.core.errors import InputError, format_error_message
from lookonce.core.files import read_text
from lookonce.datasets.file_index import FileIndex
from lookonce.datasets.formats.split_files import SplitFileReader, get_file_split
from lookonce.datasets.parsing import MAX_SPLIT_FILE_BYTES, parse_number, read_prefix
from lookonce.datasets.reader import Annotation, BoxLayout, Confidence, ImageRecord
from lookonce.datasets.splits import find_split_name
from lookonce.media.images import read_image_size

CORNER_COLUMNS = ("xmin", "ymin", "xmax", "ymax")
REQUIRED_COLUMNS = ("filename", "class", *CORNER_COLUMNS)
MAX_HEADER_LINE = 50  # a title may precede the header

_COLUMN_ALIASES = {
    **dict.fromkeys(("file", "image", "imagename", "imagepath", "path"), "filename"),
    **dict.fromkeys(("label", "classname", "category"), "class"),
    **dict.fromkeys(("subset", "set"), "split"),
    **dict(zip(("x1", "y1", "x2", "y2"), CORNER_COLUMNS, strict=True)),
}
_TRUNCATION_MESSAGE = "the file ends inside this row; it seems to be truncated. If it is complete, add a line break"


class _Header(NamedTuple):
    line_number: int
    delimiter: str
    columns: list[str]


class _Row(NamedTuple):
    location: str
    cells: dict[str, str]
    cell_count: int  # as written; `cells` has every column
    is_terminated: bool  # a line break follows it, so it cannot have been truncated


class CsvReader(SplitFileReader):
    """Finds the delimiter and the columns from the header."""

    format_name = "csv"
    box_layout = BoxLayout.CORNERS
    suffixes = (".csv", ".tsv")

    @classmethod
    def detect_format(cls, index: FileIndex) -> Confidence:
        return super().detect_format(index) or Confidence(bool(index.get_files(*cls.suffixes)))

    @classmethod
    def matches_file(cls, path: str) -> bool:
        return _find_header(read_prefix(path).replace(b"\0", b"").decode(errors="ignore")) is not None

    @classmethod
    def is_damaged(cls, path: str) -> bool:
        return len(read_prefix(path).splitlines()) < 2

    def parse_file(self, path: str) -> list[ImageRecord]:
        records: dict[tuple[str, str], ImageRecord] = {}
        earlier_values: dict[str, set[str]] = {"filename": set(), "class": set(), "split": set()}
        for row in _iterate_rows(path):
            key = name, split_cell = row.cells["filename"], row.cells.get("split", "")
            if key not in records:
                records[key] = ImageRecord(name, f"{row.location} ({name[:100]})", split=find_split_name(split_cell))
            record = records[key]
            try:
                _add_row(record, row)
                if not row.is_terminated and self._is_truncated(row, earlier_values, record, path):
                    raise InputError(row.location, _TRUNCATION_MESSAGE)
            except InputError as error:
                record.error = error
            for column, values in earlier_values.items():
                values.add(row.cells.get(column, ""))
        return list(records.values())

    def _is_truncated(self, row: _Row, earlier_values: dict[str, set[str]], record: ImageRecord, path: str) -> bool:
        """Return whether `row`, the last one of `record` and of the file, has lost part of a value that is used."""
        if not row.cells["class"]:  # a background image
            return row.cell_count < len(row.cells)
        last_column, *missing_columns = list(row.cells)[row.cell_count - 1 :] or [""]
        for column in {"class", "split"} & {last_column, *missing_columns}:
            if _is_truncated_word(row.cells[column], earlier_values[column]):
                return True
        if last_column == "filename":
            return "." not in row.cells["filename"] and any("." in name for name in earlier_values["filename"])
        if last_column not in CORNER_COLUMNS[2:] or not row.cells[last_column].isdecimal():
            return False
        axis = CORNER_COLUMNS[2:].index(last_column)
        box = record.annotations[-1].box
        start, end = box[axis], box[axis + 2]
        if 10 * end > max(self._read_image_size(record, path)[axis], (record.stated_size or (0, 0))[axis]):
            return False  # another digit would not fit
        # Without its last digit, the box would be farther from a square than with it.
        return end <= start or (end - start) * (10 * end - start) < (box[3 - axis] - box[1 - axis]) ** 2

    def _read_image_size(self, record: ImageRecord, path: str) -> tuple[float, float]:
        with suppress(InputError):  # the builder reports a missing or unreadable image
            if image_path := self.find_image(record.image, path, record.split or get_file_split(self.index, path)):
                return read_image_size(image_path)
        return 0, 0


def _is_truncated_word(text: str, earlier_values: set[str]) -> bool:
    """Return whether `text` is new, and ends inside a word of an earlier value, as "pers" does in "person"."""
    return text not in earlier_values and any(
        value.startswith(text) and value[len(text)].isalpha() for value in earlier_values
    )


def _add_row(record: ImageRecord, row: _Row) -> None:
    location = row.location
    cells = row.cells
    if cells.get("width") and cells.get("height"):
        width, height = (parse_number(cells[column], column, location) for column in ("width", "height"))
        record.stated_size = (width, height)
    if not any(cells[column] for column in REQUIRED_COLUMNS[1:]):  # a background image
        return
    x0, y0, x1, y1 = [parse_number(cells[column], column, location) for column in CORNER_COLUMNS]
    if not cells["class"]:
        raise InputError(location, "the class is missing")
    record.annotations.append(Annotation((x0, y0, x1, y1), cells["class"]))


def _iterate_rows(path: str) -> Iterator[_Row]:
    text = read_text(path, MAX_SPLIT_FILE_BYTES)
    header = _find_header(text)
    if header is None:
        raise InputError(path, f"no header names the columns {', '.join(REQUIRED_COLUMNS)}")
    columns = header.columns
    for column in REQUIRED_COLUMNS:
        if columns.count(column) > 1:
            raise InputError(f"{path}:{header.line_number}", f"two columns are named {column}")
    lines = io.StringIO(text, newline=None).readlines()
    reader = csv.reader(lines[header.line_number :], delimiter=header.delimiter, skipinitialspace=True)
    try:
        for raw_values in reader:
            line_number = header.line_number + reader.line_num
            location = f"{path}:{line_number}"
            values = [value.strip("\0").strip() for value in raw_values]
            if any(values[len(columns) :]):
                raise InputError(location, f"this row has {len(values)} values, and the header has {len(columns)}")
            cells = dict(itertools.zip_longest(columns, values[: len(columns)], fillvalue=""))
            is_header = _normalize_column(cells["xmin"]) in ("xmin", "x1")  # concatenated files repeat it
            if any(values) and not is_header and not values[0].startswith("# "):
                if header.delimiter != ",":
                    _check_thousands_separator(cells, location)
                yield _Row(location, cells, len(values), lines[line_number - 1].endswith("\n"))
    except csv.Error as error:
        raise InputError(f"{path}:{header.line_number + reader.line_num}", format_error_message(error)) from error


def _check_thousands_separator(cells: dict[str, str], location: str) -> None:
    """A spreadsheet that uses semicolons may write 1050 as 1.050. A decimal point would be in all four corners."""
    if all("." in cells[column] for column in CORNER_COLUMNS):
        return
    for column in ("width", "height", *CORNER_COLUMNS):
        if re.fullmatch(r"[1-9]\d?\.\d{3}", cells.get(column, "")):
            raise InputError(location, f"is the point in {cells[column]} a decimal mark? Write thousands without one")


def _find_header(text: str) -> _Header | None:
    for line_number, line in enumerate(itertools.islice(io.StringIO(text, newline=None), MAX_HEADER_LINE), 1):
        for delimiter in ",;\t|":
            names = [_normalize_column(cell) for cell in next(csv.reader([line[:10_000]], delimiter=delimiter), [])]
            columns = [name if _COLUMN_ALIASES.get(name, name) in names else _COLUMN_ALIASES[name] for name in names]
            if all(column in columns for column in REQUIRED_COLUMNS):
                return _Header(line_number, delimiter, columns)
    return None


def _normalize_column(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()
