"""The JSON lines and CSV sinks."""

import csv
import json
import os
import resource
import subprocess
from functools import partial

import pytest

from lookonce.core.errors import UsageError
from lookonce.sinks.line_writer import LineWriter
from tests.helpers import CAT_PATH, CLI_COMMAND, require_shared_data, write_test_file


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_json_record(run_cli):
    [record] = run_cli("detect", CAT_PATH, "--json", "-", "--score", 0.02).records
    assert list(record) == ["source", "width", "height", "detections"]
    assert (record["source"], record["width"], record["height"]) == (str(CAT_PATH), 451, 300)
    assert list(record["detections"][0]) == ["box", "score", "class_id", "label"]
    scores = [detection["score"] for detection in record["detections"]]
    assert scores == sorted(scores, reverse=True)


def test_csv_keeps_file_names_as_text(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = '=SUM(1),"a"\n.png'
    write_test_file(tmp_path / name, CAT_PATH.read_bytes())
    [record] = run_cli("detect", name, "--csv", "d.csv", "--json", "-").records
    [row] = read_rows("d.csv")
    assert ",".join(row) == "source,frame,time,track_id,class_id,label,score,x0,y0,x1,y1"
    assert row["source"] == f"'{name}"
    assert [float(row[column]) for column in ("x0", "y0", "x1", "y1")] == record["detections"][0]["box"]


@pytest.mark.parametrize("stride", [1, 2])
def test_events_of_image_files(run_cli, frame_paths, tmp_path, stride):
    regions = ("--line", "gate=0,216,768,216", "--zone", "bay=0,170,768,170,768,240,0,240")
    options = ("--model", "dense-n", "--stride", stride, "--events", tmp_path / "e.csv")
    result = run_cli("detect", *frame_paths, *regions, *options)
    rows = sorted(read_rows(tmp_path / "e.csv"), key=lambda row: int(row["frame"]))
    assert ",".join(rows[0]) == "source,frame,time,event,name,track_id,label,direction,duration"
    assert [(row["event"], row["direction"]) for row in rows] == [("enter", ""), ("cross", "down"), ("exit", "")]
    assert float(rows[2]["duration"]) == pytest.approx(10 / 30, abs=0.1)
    assert "objects tracked: 1 person" in result.stdout
    assert "gate: 1 down" in result.stdout


def test_real_clip_has_two_cars_in_each_direction(run_cli, tmp_path):
    clip_path = require_shared_data("video") / "car-detection.mp4"
    result = run_cli("detect", clip_path, "--line", "gate=0,216,768,216", "--stride", 2, "--events", tmp_path / "e.csv")
    assert sorted(row["direction"] for row in read_rows(tmp_path / "e.csv")) == ["down", "down", "up", "up"]
    assert "objects tracked: 4 car\n" in result.stdout


@pytest.mark.parametrize("flag", ["--json", "--csv"])
def test_run_without_result_keeps_the_old_file(run_cli, tmp_path, flag):
    path = tmp_path / "results"
    run_cli("detect", CAT_PATH, flag, path)
    content = path.read_text()
    assert run_cli("detect", tmp_path / "typo.png", flag, path).exit_code == 1
    assert "cat" in content and path.read_text() == content


def test_full_disk_keeps_whole_lines_and_names_the_output(tmp_path):
    path = tmp_path / "results.jsonl"
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    command = [*CLI_COMMAND, "detect", *[CAT_PATH] * 20, "--json", path, "--runtime", "onnx"]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    process = subprocess.run(command, preexec_fn=limit_file_size, env=environment, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.startswith(f"error: {path}: cannot be written")
    assert 0 < len([json.loads(line) for line in path.read_text().splitlines()]) < 20


def test_closed_pipe_keeps_the_results(tmp_path):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    command = [*CLI_COMMAND, "detect", CAT_PATH, CAT_PATH, "--json", tmp_path / "results.jsonl"]
    process = subprocess.run(command, stdout=write_descriptor, stderr=subprocess.PIPE)
    os.close(write_descriptor)
    assert (process.returncode, process.stderr) == (1, b"")
    assert json.loads((tmp_path / "results.jsonl").read_text())["source"] == str(CAT_PATH)


def test_redirected_dev_stdout_is_appended_to(tmp_path):
    path = write_test_file(tmp_path / "log", "first line\n")
    with path.open("a") as file:
        subprocess.run([*CLI_COMMAND, "detect", CAT_PATH, "--json", "/dev/stdout"], stdout=file, check=True)
    first_line, second_line = path.read_text().splitlines()
    assert first_line == "first line"
    assert json.loads(second_line)["width"] == 451


def test_file_in_use_is_refused(tmp_path):
    writer = LineWriter(tmp_path / "results")
    writer.write("a\n")
    with pytest.raises(UsageError, match="another lookonce process"):
        LineWriter(tmp_path / "results")
    writer.close()
