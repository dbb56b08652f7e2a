import shutil

import pytest

from lookonce import check_dataset, load_dataset
from tests.datasets.support import VOC_XML, YOLO_ROW, list_objects, make_coco, write_files, write_flat_dataset
from tests.helpers import snapshot_directory, write_shapes_dataset, write_test_file


@pytest.fixture
def pets(tmp_path):
    return write_flat_dataset(tmp_path / "pets", {"a.jpg": ["cat", "dog"], "b.jpg": ["car"], "c.jpg": ["bird", "bus"]})


def test_check_names_invalid_files_and_reads_the_rest(run_cli, tmp_path):
    write_files(
        tmp_path, {f"{stem}.jpg": None for stem in "abc"} | {"a.xml": VOC_XML, "b.xml": VOC_XML[:50], "c.xml": VOC_XML}
    )
    write_test_file(tmp_path / "c.jpg", (tmp_path / "c.jpg").read_bytes()[:-300])
    result = run_cli("data", "check", tmp_path, "--json", "-")
    assert result.exit_code == 1
    assert [problem["where"] for problem in result.records[0]["problems"]] == [
        [f"{tmp_path}/b.xml"],
        [f"{tmp_path}/c.jpg"],
    ]
    assert "b.xml" in result.stderr


def test_check_finds_leaks_and_grid_collisions(run_cli, tmp_path):
    write_shapes_dataset(tmp_path, 2, 1)
    shutil.copy(tmp_path / "images/train/1.jpg", tmp_path / "images/val/0.jpg")
    write_test_file(tmp_path / "labels/train/0.txt", f"0 {YOLO_ROW}\n1 {YOLO_ROW}")
    [summary] = run_cli("data", "check", tmp_path, "--json", "-").records
    assert summary["splits"]["train"]["lost_on_7x7_grid"] == 1
    assert [problem["message"] for problem in summary["problems"]] == ["an image is in both train and val"]


def test_check_takes_a_path_and_lists_train_first(tmp_path):
    write_flat_dataset(tmp_path, {f"{split}/a.jpg": ["dog"] for split in ("test", "train", "val")})
    assert list(check_dataset(tmp_path).splits) == ["train", "val", "test"]


@pytest.mark.parametrize("flag", ["--json", "--report"])
def test_check_replaces_only_its_own_output(run_cli, pets, tmp_path, flag):
    notes = write_test_file(tmp_path / "notes.html", "{my notes}")
    snapshot = snapshot_directory(tmp_path)
    for path in (pets / "a.jpg", pets / "a.xml", notes):
        assert run_cli("data", "check", pets, flag, path).exit_code == 2
    assert snapshot_directory(tmp_path) == snapshot
    assert [run_cli("data", "check", pets, flag, tmp_path / "output").exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("format_name", ["yolo", "coco"])
def test_convert_renames_and_keeps_classes(run_cli, pets, tmp_path, format_name):
    options = ["--rename", "cat, Dog=pet", "--rename", "bird=cat", "--keep", "pet,cat"]
    assert run_cli("data", "convert", pets, "--to", format_name, "--out", tmp_path / "out", *options).exit_code == 0
    dataset = load_dataset(tmp_path / "out")
    assert (dataset.classes, [name for name, _ in list_objects(dataset)]) == (["pet", "cat"], ["pet", "pet", "cat"])
    assert len(dataset.samples()) == 3


def test_convert_reports_what_the_format_cannot_hold(run_cli, tmp_path):
    source = write_files(tmp_path / "in", {"a.jpg": None, "labels.json": make_coco(["a.jpg"], iscrowd=1.0)})
    assert "cannot hold crowds" in run_cli("data", "convert", source, "--to", "yolo", "--out", tmp_path / "out").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["convert", "--to", "voc", "--rename", "cat"], "--rename must look like"),
        (["convert", "--to", "voc", "--rename", "cat=a", "--rename", "cat=b"], "two new names"),
        (["convert", "--to", "voc", "--rename", "cow=cat"], "--rename names 'cow'"),
        (["convert", "--to", "voc", "--keep", "cow"], "--keep names 'cow'"),
        (["split", "--val", "20"], "--val must be a number between 0 and 1"),
        (["split", "--val", "0.6", "--test", "0.4"], "--val and --test"),
    ],
)
def test_invalid_options_write_nothing(run_cli, pets, tmp_path, arguments, message):
    result = run_cli("data", *arguments, pets, "--out", tmp_path / "out")
    assert (result.exit_code, message in result.stderr, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize("arguments", [["convert", "--to", "voc"], ["split"]])
def test_output_directory_must_be_new(run_cli, tmp_path, arguments):
    source = write_shapes_dataset(tmp_path / "in")
    exit_codes = [
        run_cli("data", *arguments, source, "--out", tmp_path / name).exit_code for name in ("out", "out", "in")
    ]
    assert exit_codes == [0, 2, 2]
