import dataclasses

import pytest

from lookonce import LineCounter, OutputConfig, process_sources
from lookonce.sinks.registry import SINKS, get_enabled_sinks
from tests.helpers import CAT_PATH, snapshot_directory, write_test_file

PATH_FIELDS = [field.name for field in dataclasses.fields(OutputConfig) if "Path" in str(field.type)]


def make_config(field_name, path):
    return OutputConfig(**{field_name: path}, counters=[LineCounter((0, 9), (99, 9))])


def test_every_sink_has_a_field():
    assert set(PATH_FIELDS) < set(SINKS) < {field.name for field in dataclasses.fields(OutputConfig)}


@pytest.mark.parametrize("field_name", PATH_FIELDS)
def test_sink_can_repeat_its_run(detector, tmp_path, field_name):
    config = make_config(field_name, tmp_path / "output")
    process_sources(detector, CAT_PATH, config)
    [(path, content)] = snapshot_directory(tmp_path).items()
    process_sources(detector, CAT_PATH, config)
    files = snapshot_directory(tmp_path)
    assert content and files[path] == content
    assert len(files) == 1 + get_enabled_sinks(config)[field_name].writes_directory


@pytest.mark.parametrize("field_name", PATH_FIELDS)
def test_sink_never_replaces_a_foreign_file(run_cli, tmp_path, field_name):
    path = write_test_file(tmp_path / "thesis.txt", "chapter 1")
    flag = f"--{field_name.replace('_', '-')}"
    result = run_cli("detect", CAT_PATH, "--line", "a=0,9,99,9", flag, path)
    assert result.exit_code == 2
    assert flag in result.stderr and "thesis.txt" in result.stderr
    assert path.read_text() == "chapter 1"
