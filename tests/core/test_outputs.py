"""The overwrite guard, through each command that writes a file."""

import shutil

import pytest

from lookonce.core.model_registry import resolve_model
from tests.helpers import CAT_PATH, snapshot_directory, write_shapes_dataset, write_test_file

COMMANDS = [
    "detect data/images/train --model run --json",
    "eval data --model run --json",
    "eval data --model run --report",
    "data check data --json",
    "data check data --report",
    "explain chelsea.png --out",
    "export dense-n --out",
]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shapes_dataset(tmp_path / "data", class_names=("cat", "dog"))
    shutil.copy(CAT_PATH, tmp_path)
    write_test_file(tmp_path / "run" / "best.onnx", resolve_model("dense-n").int8_path.read_bytes())
    write_test_file(tmp_path / "run" / "best.safetensors", "weights")
    for suffix in (".json", ".html", ".onnx"):
        write_test_file(tmp_path / f"foreign{suffix}", '{"images": []}')
    (tmp_path / "link.onnx").symlink_to("run/best.onnx")
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_output_replaces_no_input_and_no_foreign_file(run_cli, workspace, command):
    original_files = snapshot_directory(workspace)
    dataset_files = [next(workspace.glob(pattern)) for pattern in ("data/labels/train/*", "data/images/train/*")]
    foreign_files = list(workspace.glob("foreign.*"))
    for path in ("run/best.onnx", "link.onnx", "chelsea.png", "data", *dataset_files, *foreign_files):
        result = run_cli(*command.split(), path)
        assert result.exit_code == 2, path
        assert command.split()[-1] in result.stderr
    assert snapshot_directory(workspace) == original_files
