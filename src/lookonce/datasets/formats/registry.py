"""The registry of dataset formats. To add one, write its module and add an entry here.

The modules are imported on first use, so that the CLI can list the formats without importing NumPy.
"""

import pkgutil
from typing import Any, NamedTuple


class FormatSpec(NamedTuple):
    """A format's name in messages, and its DatasetReader and DatasetWriter as "module:class" within this package."""

    title: str
    reader: str
    writer: str | None = None


# If several formats match a directory equally well, the first is read.
FORMATS = {
    "yolo": FormatSpec("YOLO", "yolo:YoloReader", "yolo:YoloWriter"),
    "voc": FormatSpec("VOC", "voc:VocReader", "voc:VocWriter"),
    "labelme": FormatSpec("LabelMe", "labelme:LabelMeReader"),
    "coco": FormatSpec("COCO", "coco:CocoReader", "coco:CocoWriter"),
    "cvat": FormatSpec("CVAT", "cvat:CvatReader"),
    "label-studio": FormatSpec("Label Studio", "label_studio:LabelStudioReader"),
    "createml": FormatSpec("CreateML", "createml:CreateMlReader"),
    "csv": FormatSpec("CSV", "csv:CsvReader"),
}
WRITABLE_FORMATS = tuple(name for name, spec in FORMATS.items() if spec.writer)
FORMAT_TITLES = ", ".join(spec.title for spec in FORMATS.values())


def import_format_class(reference: str) -> Any:
    """Return the class that a field of a FormatSpec refers to."""
    return pkgutil.resolve_name(f"{__package__}.{reference}")
