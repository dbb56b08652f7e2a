import pytest

from lookonce import Detector
from tests.helpers import CAT_PATH


def test_corrupt_or_unwritable_cache_does_not_change_results(detector, tmp_path, monkeypatch):
    pytest.importorskip("openvino")
    expected = detector(CAT_PATH).to_records()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert Detector("dense-n")(CAT_PATH).to_records() == expected
    entries = {path: path.read_bytes() for path in (tmp_path / "lookonce").iterdir()}
    assert len(entries) == 2
    for path, content in entries.items():
        path.write_bytes(content[:-9])
    assert Detector("dense-n")(CAT_PATH).to_records() == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))  # a file instead of a directory
    assert Detector("dense-n")(CAT_PATH).to_records() == expected
