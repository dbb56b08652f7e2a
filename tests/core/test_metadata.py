import json

import pytest

from lookonce.core.errors import InputError
from lookonce.core.metadata import ModelMetadata, round_input_size

MINIMAL_FIELDS = {"format_version": 1, "architecture": "dense-n", "classes": ["a"], "size": 352}


def test_missing_optional_fields_mean_a_square_stretched_input():
    metadata = ModelMetadata.from_properties({"lookonce": json.dumps(MINIMAL_FIELDS)}, "a.onnx")
    assert not metadata.rectangular
    assert metadata.preprocessing.resize == "stretch"
    assert ModelMetadata.from_properties(metadata.to_properties(), "a.onnx") == metadata


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"preprocessing": {"resize": "letterbox"}}, "letterbox"),
        ({"preprocessing": {"channels": "BGR"}}, "BGR"),
        ({"preprocessing": {"mean": 0.5}}, "mean"),
        ({"format_version": 99, "classes": None}, "format version 99"),
        ({"classes": []}, "classes"),
        ({"size": 10**6}, "size"),
    ],
)
def test_unsupported_metadata_is_refused(changes, message):
    with pytest.raises(InputError, match=f"a.onnx: .*{message}"):
        ModelMetadata.from_properties({"lookonce": json.dumps(MINIMAL_FIELDS | changes)}, "a.onnx")


@pytest.mark.parametrize(
    ("requested_size", "size_step", "expected"), [(None, 32, 352), (400, 32, 416), (1, 32, 64), (640, 0, 352)]
)
def test_input_size_is_rounded(requested_size, size_step, expected):
    assert round_input_size(requested_size, 352, size_step) == expected
