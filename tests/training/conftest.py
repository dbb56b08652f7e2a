import pytest

from lookonce import train
from tests.helpers import write_shapes_dataset
from tests.training.support import QUICK_OPTIONS


@pytest.fixture(scope="session")
def shapes_dataset(tmp_path_factory):
    return write_shapes_dataset(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def reference_run(shapes_dataset, tmp_path_factory):
    """The directory of an uninterrupted run with QUICK_OPTIONS."""
    return train(shapes_dataset, tmp_path_factory.mktemp("reference"), **QUICK_OPTIONS).folder


@pytest.fixture
def skip_export(monkeypatch):
    """Skips the ONNX export, which takes longer than a short run."""
    monkeypatch.setattr("lookonce.training.detection.DetectionTask.export_model", lambda self, name: None)
