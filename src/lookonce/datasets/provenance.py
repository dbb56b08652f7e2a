"""The marker file of a dataset whose annotations a model generated."""

import json
import os
from pathlib import Path

import msgspec

from lookonce.core.files import MEGABYTE, read_bytes
from lookonce.datasets.parsing import decode_json

MARKER_FILE_NAME = "model-labels.json"


class _Marker(msgspec.Struct):
    model: str


def encode_marker(model: str) -> str:
    """Return the content of the marker file."""
    note = "A model generated these labels, so a score against them is agreement. Delete this file after a review."
    return json.dumps({"model": model, "note": note}, indent=2) + "\n"


def read_label_model(root: Path) -> str | None:
    """Return the model that the marker in the directory `root` names, or None. Raises InputError if it is invalid."""
    path = root / MARKER_FILE_NAME
    return decode_json(read_bytes(path, MEGABYTE), _Marker, str(path)).model if os.path.isfile(path) else None
