import shutil
import subprocess
import sys

import pytest

from tests.helpers import ASTRONAUT_PATH, CAT_PATH, write_test_file


def test_directories_and_globs_skip_system_files(run_cli, tmp_path):
    for name in ("猫 1.png", "deep/[x] кот.PNG"):
        write_test_file(tmp_path / name, CAT_PATH.read_bytes())
    for name in (".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt", "__MACOSX/a.jpg"):
        write_test_file(tmp_path / name, "not an image")
    for source in (tmp_path, tmp_path / "**" / "*"):
        result = run_cli("detect", source)
        assert (result.exit_code, result.stderr) == (0, "")
        assert result.stdout.count(": cat 0.") == 2


def test_each_invalid_file_gets_one_line_and_the_rest_is_processed(run_cli, tmp_path):
    invalid_paths = [
        tmp_path / "missing.jpg",
        write_test_file(tmp_path / "empty.jpg", ""),
        write_test_file(tmp_path / "text.png", "text"),
    ]
    result = run_cli("detect", *invalid_paths, CAT_PATH, "--json", "-")
    assert result.exit_code == 1
    assert [record["source"] for record in result.records] == [str(CAT_PATH)]
    for path, line in zip(invalid_paths, result.stderr.splitlines(), strict=True):
        assert str(path) in line


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("--score 2", "--score"),
        ("--classes unicorn", "unicorn"),
        ("--size 0", "--size"),
        ("--tile 1", "--tile"),
        ("--stride 0", "--stride"),
        ("--labels voc", "--labels needs --save"),
        ("--events e.csv", "--events needs a line or a zone"),
        ("--blur person", "--blur needs --save"),
        ("--json - --csv -", "standard output"),
        ("--json a.txt --csv a.txt", "both name"),
        ("--json photo.jpg", "name of an image"),
        ("--line 0,0,5,5", "NAME=x0,y0,x1,y1"),
        ("--line a=0,0,5,nan", "pairs"),
        ("--zone a=0,0,5,5", "three or more"),
        ("--line a=0,0,5,5 --zone a=0,0,5,5,0,5", "repeated"),
    ],
)
def test_usage_error_names_its_cause_and_writes_nothing(run_cli, tmp_path, monkeypatch, options, expected_text):
    monkeypatch.chdir(tmp_path)
    result = run_cli("detect", CAT_PATH, *options.split())
    assert result.exit_code == 2
    assert expected_text in result.stderr
    assert not list(tmp_path.iterdir())


def test_classes_and_size(run_cli):
    options = ("--model", "dense-n", "--classes", "person,dog", "--size", 300, "--json", "-")
    result = run_cli("detect", CAT_PATH, ASTRONAUT_PATH, *options)
    assert [{item["label"] for item in record["detections"]} for record in result.records] == [set(), {"person"}]
    assert "288" in result.stderr


def test_plain_commands_need_no_extra(tmp_path):
    shutil.copy(CAT_PATH, tmp_path)
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "timm", "onnx", "av", "scipy", "fastapi", "safetensors"]))
from lookonce.cli.main import main
commands = [
    "detect chelsea.png --labels voc --save d",
    "detect chelsea.png --line a=0,9,99,9 --save out",
    "data check d",
    "eval d",
    "explain chelsea.png --out e.html",
]
assert [main(command.split()) for command in commands] == [0] * 5
assert main("train d --out run".split()) == main(["serve"]) == 1
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "pip install '.[train]'" in process.stderr
    assert "pip install '.[serve]'" in process.stderr
