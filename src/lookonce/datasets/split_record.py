"""split.json: the images that a training run learned from and validated on, identified by content."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from lookonce.core.errors import InputError
from lookonce.core.files import read_bytes, write_file
from lookonce.datasets.dataset import Sample
from lookonce.datasets.fingerprints import compute_digest, map_files
from lookonce.datasets.parsing import MAX_SPLIT_FILE_BYTES, decode_json

SPLIT_RECORD_NAME = "split.json"
FORMAT_VERSION = 1
_RUN_MODEL_STEMS = ("best", "last", "checkpoint")


class SplitRecord(msgspec.Struct, frozen=True):
    """The `compute_digest` of each image. The field names are part of the file format.

    Attributes:
        inherited: The training images of the runs that produced the initial model.
    """

    train: list[str]
    val: list[str]
    inherited: list[str] = []
    format_version: int = FORMAT_VERSION

    @property
    def fingerprint(self) -> str:
        """A digest of the content and the order of `train` and `val`."""
        return hashlib.sha256(msgspec.json.encode([self.train, self.val])).hexdigest()

    def find_training_images(self, samples: Sequence[Sample]) -> list[bool]:
        """Return whether the model was trained on each of `samples`."""
        training_digests = {*self.train, *self.inherited} - {""}
        return [digest in training_digests for digest in _compute_digests(samples)]


def create_split_record(
    train: Sequence[Sample], val: Sequence[Sample], initial_model_path: str | os.PathLike[str] | None = None
) -> SplitRecord:
    """Hash the images of a run. If the file `initial_model_path` belongs to a run, inherit its training images."""
    initial_record = None if initial_model_path is None else read_split_record(initial_model_path)
    inherited = sorted({*initial_record.train, *initial_record.inherited}) if initial_record else []
    return SplitRecord(_compute_digests(train), _compute_digests(val), inherited)


def write_split_record(run_directory: str | os.PathLike[str], record: SplitRecord) -> None:
    """Write `record` into a run's directory. Raises InputError."""
    write_file(Path(run_directory, SPLIT_RECORD_NAME), msgspec.json.encode(record), durable=True)


def read_split_record(model_path: str | os.PathLike[str]) -> SplitRecord | None:
    """Return the record of the run whose directory holds a model file, or None. Raises InputError if it is damaged."""
    model_path = Path(model_path).resolve()
    path = model_path.with_name(SPLIT_RECORD_NAME)
    if not model_path.stem.startswith(_RUN_MODEL_STEMS) or not path.is_file():
        return None
    record = decode_json(read_bytes(path, MAX_SPLIT_FILE_BYTES), SplitRecord, str(path))
    if record.format_version > FORMAT_VERSION:
        raise InputError(path, f"has format version {record.format_version}; upgrade lookonce to read it")
    return record


def _compute_digests(samples: Sequence[Sample]) -> list[str]:
    return map_files(compute_digest, [sample.path for sample in samples])
