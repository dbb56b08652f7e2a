import json
import shutil
from pathlib import Path

import pytest

from lookonce import evaluate, export, load_dataset
from lookonce.core.errors import InputError, UsageError
from lookonce.core.model_registry import resolve_model
from lookonce.datasets.conversion import convert_dataset
from lookonce.datasets.provenance import MARKER_FILE_NAME, encode_marker
from lookonce.datasets.split_record import create_split_record, read_split_record, write_split_record
from tests.datasets.support import BOX, make_coco, write_files, write_flat_dataset
from tests.helpers import CAT_PATH, make_voc_xml, snapshot_directory, write_blank_image, write_test_file


@pytest.fixture
def cat_data(tmp_path):
    xml = make_voc_xml([("Cat", 1, 1, 430, 300), ("unicorn", 1, 1, 9, 9)], (451, 300))
    return write_files(tmp_path / "data", {"a.png": CAT_PATH.read_bytes(), "a.xml": xml})


@pytest.fixture
def dog_data(tmp_path):
    return write_flat_dataset(tmp_path / "dogs", {f"{index}.jpg": ["dog"] for index in range(4)})


@pytest.fixture
def run_directory(tmp_path, dog_data):
    """A run that was trained on the first three images of `dog_data`."""
    directory = tmp_path / "run"
    samples = load_dataset(dog_data).samples()
    write_split_record(directory, create_split_record(samples[:3], samples[3:]))
    shutil.copy(resolve_model("dense-n").int8_path, directory / "best.onnx")
    return directory


def write_detection_lines(path, sources, label="dog", box=BOX):
    lines = [{"source": str(source), "detections": [{"box": box, "score": 0.9, "label": label}]} for source in sources]
    return write_test_file(path, "\n".join(map(json.dumps, lines)))


def test_classes_are_matched_by_name(run_cli, cat_data):
    result = run_cli("eval", cat_data, "--model", "dense-n", "--json", "-")
    [record] = result.records
    assert (record["metric"], record["per_class"], record["map"]) == ("voc12", {"Cat": 1, "unicorn": 0}, 0.5)
    assert (record["measure"], record["not_in_model"], record["map_of_shared_classes"]) == ("accuracy", ["unicorn"], 1)
    assert "unicorn" in result.stderr
    assert "aeroplane" in result.stderr


def test_voc_and_coco_spellings_match(tmp_path, detector):
    data = write_flat_dataset(tmp_path / "data", {"a.jpg": ["couch", "tv", "dining table"]})
    assert evaluate(data, detector).not_in_model == []
    lines = write_detection_lines(tmp_path / "lines.json", ["a.jpg"], "sofa")
    assert evaluate(data, predictions=lines).per_class["couch"] == 1


def test_result_of_export_can_be_scored(cat_data, tmp_path):
    assert evaluate(cat_data, export("dense-n", tmp_path / "model.onnx")).per_class["Cat"] == 1


def test_output_of_detect_scores_like_the_model(run_cli, cat_data, tmp_path, detector):
    run_cli("detect", cat_data, "--model", "dense-n", "--json", tmp_path / "lines.json", "--score", 0.001)
    expected = evaluate(cat_data, detector, metric="coco").per_class
    assert evaluate(cat_data, predictions=tmp_path / "lines.json", metric="coco").per_class == expected
    assert expected["Cat"] > 0


@pytest.mark.parametrize("metric", ["voc07", "voc12", "coco"])
def test_no_detections_score_zero_with_a_warning(cat_data, tmp_path, metric, caplog):
    assert evaluate(cat_data, predictions=write_test_file(tmp_path / "none.json", "[]"), metric=metric).map == 0
    assert "results for 0 of the 1 images" in caplog.text


def test_lines_joined_into_an_array_are_read(dog_data, tmp_path):
    lines = write_detection_lines(tmp_path / "lines.json", dog_data.glob("*.jpg")).read_text().splitlines()
    assert evaluate(dog_data, predictions=write_test_file(tmp_path / "array.json", f"[{','.join(lines)}]")).map == 1


def test_empty_prediction_file_is_refused(cat_data, tmp_path):
    with pytest.raises(InputError, match="empty.json: the file is empty"):
        evaluate(cat_data, predictions=write_test_file(tmp_path / "empty.json", "\n"))


def test_images_without_a_line_are_errors(run_cli, dog_data, tmp_path):
    lines = write_detection_lines(tmp_path / "lines.json", [dog_data / "1.jpg"])
    result = run_cli("eval", dog_data, "--predictions", lines, "--json", "-")
    [record] = result.records
    assert (result.exit_code, record["images"], record["map"], record["errors"][0]["count"]) == (1, 1, 1, 3)
    assert "only 1 of the split's 4 images" in result.stderr


def test_lines_of_another_split_are_not_matched_by_name(tmp_path):
    data = write_flat_dataset(tmp_path / "data", {"train/1.jpg": ["dog"], "val/1.jpg": ["dog"]})
    assert evaluate(data, predictions=write_detection_lines(tmp_path / "val.json", ["D:\\set\\val\\1.jpg"])).map == 1
    with pytest.raises(InputError, match="none of its images"):
        evaluate(data, predictions=write_detection_lines(tmp_path / "train.json", [data / "train/1.jpg"]))


def test_mistakes_name_files_and_boxes(tmp_path):
    data = write_flat_dataset(tmp_path / "data", {"a.jpg": ["dog"], "b.jpg": ["dog", "cat"]})
    lines = write_detection_lines(tmp_path / "lines.json", ["a.jpg"])
    lines.write_text(
        lines.read_text() + "\n" + write_detection_lines(tmp_path / "b", ["b.jpg"], box=[0, 0, 5, 5]).read_text()
    )
    result = evaluate(data, predictions=lines)
    assert result.to_dict()["mistakes"]["dog"] == {
        "missed": [{"file": f"{data}/b.jpg", "box": BOX}],
        "false": [{"file": f"{data}/b.jpg", "box": [0, 0, 5, 5], "score": 0.9}],
    }
    assert [counts.tolist() for counts in result.count_matches(0.5)] == [[0, 1], [0, 1], [1, 2]]


def test_only_held_out_images_are_scored_even_in_a_converted_copy(run_cli, dog_data, run_directory, tmp_path):
    result = run_cli("eval", dog_data, "--model", run_directory, "--json", "-")
    assert (result.records[0]["images"], result.records[0]["training_images_excluded"]) == (1, 3)
    assert "only held-out images" in result.stderr
    evaluation = evaluate(convert_dataset(dog_data, "coco", tmp_path / "copy"), run_directory / "best.onnx")
    assert [Path(sample.path).name for sample in evaluation.samples] == ["3.jpg"]


@pytest.mark.parametrize(("split", "image_count"), [("all", 4), (None, 3)])
def test_scored_training_images_are_stated(dog_data, run_directory, caplog, split, image_count):
    if split is None:
        (dog_data / "3.xml").unlink()
    result = evaluate(dog_data, run_directory, split=split)
    assert (len(result.samples), result.to_dict()["training_images_scored"]) == (image_count, 3)
    assert f"trained on 3 of the {image_count} scored images" in caplog.text


def test_fine_tuned_run_inherits_training_images(dog_data, run_directory):
    samples = load_dataset(dog_data).samples()
    record = create_split_record([], [], run_directory / "best.onnx")
    assert record.find_training_images(samples) == [True, True, True, False]
    assert record.fingerprint != read_split_record(run_directory / "best.onnx").fingerprint


def test_model_without_a_split_record_gives_a_warning(dog_data, run_directory, tmp_path, caplog):
    evaluate(dog_data, "dense-n")
    assert "training images" not in caplog.text
    assert len(evaluate(dog_data, shutil.copy(run_directory / "best.onnx", tmp_path)).samples) == 4
    assert "may include its training images" in caplog.text


def test_score_against_model_labels_is_agreement(run_cli, dog_data, tmp_path):
    write_test_file(dog_data / MARKER_FILE_NAME, encode_marker("owl"))
    lines = write_detection_lines(tmp_path / "lines.json", dog_data.glob("*.jpg"))
    result = run_cli("eval", dog_data, "--predictions", lines, "--json", tmp_path / "result.json")
    record = json.loads((tmp_path / "result.json").read_text())
    assert (record["measure"], record["label_model"]) == ("agreement", "owl")
    assert "agreement mAP" in result.stdout


def test_all_crowd_data_is_refused(tmp_path, detector):
    with pytest.raises(InputError, match="all boxes are crowds"):
        evaluate(write_files(tmp_path, {"a.jpg": None, "labels.json": make_coco(["a.jpg"], iscrowd=1)}), detector)


@pytest.mark.parametrize("arguments", [{"metric": "f1"}, {"max_detections": 10}, {"split": "val"}, {"model": 3}])
def test_invalid_arguments(dog_data, arguments):
    with pytest.raises(UsageError):
        evaluate(dog_data, **arguments)


def test_detection_limit_is_reported_and_can_be_raised(run_cli, tmp_path):
    write_blank_image(tmp_path / "a.jpg", (1500, 10))
    xml = make_voc_xml([("dot", 10 * n + 1, 1, 10 * n + 9, 9) for n in range(150)], (1500, 10))
    results = [{"image_id": "a", "category_id": "dot", "bbox": [10 * n, 0, 9, 9], "score": 1} for n in range(150)]
    write_files(tmp_path, {"a.xml": xml, "r.json": results})
    arguments = ("eval", tmp_path, "--metric", "coco", "--json", "-", "--predictions", tmp_path / "r.json")
    limited = run_cli(*arguments)
    assert "left out 50 detections; --max-detections" in limited.stderr
    assert limited.records[0]["map"] < 0.7
    assert run_cli(*arguments, "--max-detections", 200).records[0]["map"] == pytest.approx(1)


@pytest.mark.parametrize("flag", ["--json", "--report"])
def test_outputs_replace_only_earlier_outputs(run_cli, dog_data, run_directory, tmp_path, flag):
    lines = write_detection_lines(tmp_path / "lines.json", dog_data.glob("*.jpg"))
    snapshot = snapshot_directory(tmp_path)
    for path in (dog_data / "0.xml", lines, run_directory / "best.onnx", run_directory / "split.json"):
        assert run_cli("eval", dog_data, "--predictions", lines, flag, path).exit_code == 2
    assert snapshot_directory(tmp_path) == snapshot
    exit_codes = [run_cli("eval", dog_data, "--predictions", lines, flag, tmp_path / "out").exit_code for _ in range(2)]
    assert exit_codes == [0, 0]
