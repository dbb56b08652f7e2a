"""The rows of YOLO label files: a class id, and then a box, a polygon or a pose, in fractions of the image size."""

from typing import Literal

from lookonce.core.errors import InputError
from lookonce.core.files import read_text
from lookonce.core.metadata import MAX_CLASSES
from lookonce.datasets.formats.yolo_names import ClassList
from lookonce.datasets.formats.yolo_poses import MAX_EVIDENCE_ROWS, classify_rows, has_visibility_flags
from lookonce.datasets.parsing import MAX_IMAGE_FILE_BYTES, Box, parse_number
from lookonce.datasets.problems import ProblemLog
from lookonce.datasets.reader import Annotation

MAX_FRACTION = 1.5  # a box may extend past the image; a larger value is in another unit
_ORIENTED_BOX_LENGTH = 8

type YoloTask = Literal["pose", "segment"]


class LabelParser:
    """Parses the label files of one split, and collects what no single row can show.

    Attributes:
        max_class_id: The highest class id so far, or -1.
    """

    def __init__(self, task: YoloTask | None) -> None:
        self.max_class_id = -1
        self._task = task
        self._blank_line_error: InputError | None = None
        self._has_boxes = False
        self._polygon_lengths: set[int] = set()
        self._polygon_rows: list[list[float]] = []  # the first MAX_EVIDENCE_ROWS
        self._polygon_location = ""

    def parse_file(self, path: str, class_list: ClassList | None) -> list[Annotation]:
        """Return the normalized boxes in `path`. Without `class_list`, a class is named by its id."""
        class_count = len(class_list.names) if class_list else MAX_CLASSES
        annotations = []
        for line_number, line in enumerate(read_text(path, MAX_IMAGE_FILE_BYTES).splitlines(), 1):
            words = line.partition("#")[0].split()
            if not words:
                continue
            location = f"{path}:{line_number}"
            try:
                class_number, *values = map(float, words)
            except ValueError:
                class_number, *values = (parse_number(word, "every value", location) for word in words)
            if not (class_number.is_integer() and class_number >= 0):
                raise InputError(location, f"the class must be a whole number from 0, got {words[0][:40]}")
            class_id = int(class_number)
            if class_id >= class_count:
                raise InputError(location, f"class {words[0][:40]} is past the last one, {class_count - 1}")
            if class_list and class_id in class_list.blank_ids:
                reason = f"this line is empty, but {location} uses its class id; name the class, or delete the line"
                self._blank_line_error = InputError(f"{class_list.path}:{class_id + 1}", reason)
            self.max_class_id = max(self.max_class_id, class_id)
            class_name = class_list.names[class_id] if class_list else str(class_id)
            annotations.append(Annotation(self._parse_box(values, location), class_name))
        return annotations

    def _parse_box(self, values: list[float], location: str) -> Box:
        # A fifth value is a detector's score.
        if len(values) in (4, 5) or (len(values) > 5 and (self._task == "pose" or has_visibility_flags(values))):
            self._has_boxes = True
            center_x, center_y, width, height = _check_fractions(values[:4], location)
            return center_x - width / 2, center_y - height / 2, center_x + width / 2, center_y + height / 2
        if len(values) < 6 or len(values) % 2:
            reason = f"expected a class and then 4 numbers, or a polygon; got {len(values)} numbers"
            raise InputError(location, reason)
        _check_fractions(values, location)
        self._polygon_lengths.add(len(values))
        if len(self._polygon_rows) < MAX_EVIDENCE_ROWS:
            self._polygon_rows.append(values)
        self._polygon_location = self._polygon_location or location
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])

    def check_split(self, problems: ProblemLog) -> None:
        """Raise an InputError if the rows so far were all interpreted wrongly. Add a note if they may have been."""
        if self._blank_line_error:  # then the empty line reserves no id, and every later name is shifted
            raise self._blank_line_error
        # A pose dataset has rows of one length. Beside boxes, a short row is a polygon.
        if self._task or len(self._polygon_lengths) != 1:
            return
        if self._has_boxes and len(self._polygon_rows[0]) <= _ORIENTED_BOX_LENGTH:
            return
        hint = "in a data.yaml file, add kpt_shape for poses, or 'task: segment' for polygons"
        match classify_rows(self._polygon_rows):
            case "poses":
                raise InputError(self._polygon_location, f"these rows look like poses (a box, then key points); {hint}")
            case "ambiguous":
                problems.add("note", f"rows that could be poses were read as polygons; {hint}", self._polygon_location)


def _check_fractions(values: list[float], location: str) -> list[float]:
    for value in values:
        if not -MAX_FRACTION <= value <= MAX_FRACTION:
            parse_number(value, "every value", location)
            reason = "these look like pixel values or percentages; YOLO labels are fractions of the image, from 0 to 1"
            raise InputError(location, reason)
    return values
