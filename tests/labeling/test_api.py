import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from PIL import Image

from lookonce import VideoWriter, label, load_dataset
from lookonce.datasets.formats.registry import WRITABLE_FORMATS
from lookonce.labeling.cache import CACHE_FILE_NAME
from lookonce.labeling.config import DEFAULT_LABEL_MODEL
from lookonce.labeling.open_vocabulary import OwlDetector
from lookonce.models.hub import limit_hub_timeouts
from tests.browser import assert_fits_mobile_viewport, assert_self_contained_and_escaped
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, HTML_INJECTION, read_pixels, snapshot_directory, write_test_file


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """A directory of six different images, two of them with the same name. The candidate cache starts empty."""
    monkeypatch.setattr("lookonce.labeling.cache.user_cache_path", lambda name: tmp_path / "cache")
    (tmp_path / "photos/more").mkdir(parents=True)
    for index, name in enumerate(["0", "1", "2", "3", "4", "more/0"]):
        Image.open(CAT_PATH).convert("RGB").rotate(60 * index).save(tmp_path / f"photos/{name}.jpg")
    return tmp_path / "photos"


@pytest.fixture
def run_label(run_cli, model_directory, tmp_path):
    return lambda *arguments: run_cli(
        "label", "--out", tmp_path / "data", "--model", model_directory, *arguments, "--classes", "cat"
    )


@pytest.mark.parametrize("format_name", WRITABLE_FORMATS)
def test_dataset_loads_and_is_marked(photos, model_directory, tmp_path, format_name):
    result = label(photos, "cat,狗=dog", tmp_path / "data", format=format_name, model=model_directory)
    dataset = load_dataset(result)
    samples = dataset.splits["train"]
    assert (dataset.format, dataset.classes, dataset.label_model) == (format_name, ["cat", "狗"], model_directory.name)
    assert not dataset.problems
    assert len(samples) == result.image_count == 6
    assert sum(len(sample.boxes) for sample in samples) == sum(result.box_counts.values()) > 0


def test_interrupted_run_resumes_with_same_result(photos, run_label, tmp_path, monkeypatch):
    predict = OwlDetector.predict
    calls = []

    def predict_until_interrupt(detector, pixels):
        calls.append(pixels)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return predict(detector, pixels)

    monkeypatch.setattr(OwlDetector, "predict", predict_until_interrupt)
    arguments = [photos, "--threads", 1, "--precision", "float32"]
    assert run_label(*arguments).exit_code == 130
    assert not (tmp_path / "data").exists()
    assert re.search("[345] of 6 images were processed before", run_label(*arguments).stderr)
    assert len(calls) == 7
    resumed_files = snapshot_directory(tmp_path / "data")
    shutil.rmtree(tmp_path / "data")
    shutil.rmtree(tmp_path / "cache")
    assert "processed before" not in run_label(*arguments).stderr
    assert snapshot_directory(tmp_path / "data") == resumed_files


@pytest.mark.parametrize("output_exists", [False, True])
def test_frames_of_killed_run_are_deleted_by_next_run(photos, run_label, tmp_path, monkeypatch, output_exists):
    if output_exists:
        (tmp_path / "data").mkdir()
    with VideoWriter(photos / "clip.mp4") as writer:
        writer.write(read_pixels(CAT_PATH), 0)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)  # a killed process deletes nothing
        assert run_label(photos / "clip.mp4", "--score", 1).exit_code == 1
    assert len(list(tmp_path.rglob("clip_*.jpg"))) == 1
    assert run_label(photos / "clip.mp4").exit_code == 0
    assert list(tmp_path.rglob("clip_*.jpg")) == [tmp_path / "data/images/train/clip_000000.jpg"]
    assert not list(tmp_path.rglob(".*"))


def test_corrupt_cache_only_warns(photos, run_label, tmp_path):
    write_test_file(tmp_path / "cache" / CACHE_FILE_NAME, "not a database" * 100)
    result = run_label(photos)
    assert (result.exit_code, result.stderr.count("will start over")) == (0, 1)


def test_bad_inputs_are_reported_and_others_are_labeled(photos, run_label, tmp_path):
    write_test_file(photos / "truncated.png", CAT_PATH.read_bytes()[:5000])
    write_test_file(photos / "invalid.mp4", "text")
    with VideoWriter(photos / "clip.mp4") as writer:
        for index in range(20):
            writer.write(np.roll(read_pixels(CAT_PATH), 100 * (index // 10), axis=1), index / 10)
    result = run_label(photos, photos / "0.jpg", tmp_path / "absent.jpg")
    assert result.exit_code == 1
    assert re.findall(r"error: .*/(\w+\.\w+): ", result.stderr) == ["absent.jpg", "invalid.mp4", "truncated.png"]
    assert "8 model-labelled images" in result.stdout
    assert sorted(path.name for path in tmp_path.glob("data/**/clip*.jpg")) == ["clip_000000.jpg", "clip_000010.jpg"]


def test_no_boxes_is_an_error(photos, run_label, tmp_path):
    result = run_label(photos, "--score", 1)
    assert result.exit_code == 1
    assert "or set a lower --score" in result.stderr
    assert not (tmp_path / "data").exists()


def test_weak_scores_write_no_dataset_unless_score_is_given(photos, run_label, tmp_path, monkeypatch):
    monkeypatch.setattr(OwlDetector, "predict", lambda *_: (np.array([[0, 0, 0.5, 0.5]]), np.array([[0.18]])))
    result = run_label(photos)
    assert result.exit_code == 1
    assert "nothing credible: 0 of 6 images" in result.stderr
    assert not (tmp_path / "data").exists()
    assert "6 model-labelled images" in run_label(photos, "--score", 0.15).stdout


def test_interrupt_during_review_page_publishes_nothing(photos, run_label, tmp_path, monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("lookonce.labeling.review.create_thumbnail", raise_interrupt)
    assert run_label(photos).exit_code == 130
    assert not list(tmp_path.glob("*data*"))


def test_images_that_browsers_cannot_display_are_converted(photos, model_directory, tmp_path):
    Image.open(CAT_PATH).save(photos / "0.tif")
    result = label([photos / "0.jpg", photos / "0.tif"], "cat", tmp_path / "data", model=model_directory)
    copied, converted = sorted(
        (Path(sample.path) for sample in load_dataset(result).samples()), key=lambda path: len(path.name)
    )
    assert copied.read_bytes() == (photos / "0.jpg").read_bytes()
    assert (converted.suffix, Image.open(converted).format) == (".jpg", "JPEG")
    assert np.abs(read_pixels(converted) - read_pixels(CAT_PATH).astype(int)).mean() < 3


@pytest.mark.parametrize("flag", ["--score", "--stride", "--size", "--threads", "--out", "--classes"])
def test_usage_error_names_the_flag_and_changes_nothing(photos, run_label, tmp_path, flag):
    expected_files = snapshot_directory(tmp_path)
    result = run_label(photos, flag, {"--out": photos, "--classes": "Cat"}.get(flag, -1))
    assert result.exit_code == 2
    assert flag in result.stderr
    assert snapshot_directory(tmp_path) == expected_files


def test_review_page_is_ordered_and_escaped(photos, model_directory, tmp_path, page):
    (photos / "1.jpg").rename(photos / f"{HTML_INJECTION}.jpg")
    result = label(photos, {HTML_INJECTION: "cat"}, tmp_path / "data", model=model_directory, score=0.5)
    assert_self_contained_and_escaped(page, result.review_path)
    assert_fits_mobile_viewport(page)
    uncertainties = [float(caption.split()[-1]) for caption in page.locator("figcaption").all_inner_texts()]
    assert len(uncertainties) == 6
    assert uncertainties == sorted(uncertainties, reverse=True)
    assert page.locator("figure .found").count() == result.box_counts[HTML_INJECTION]


def test_default_model_labels_real_photos(tmp_path):
    limit_hub_timeouts()
    try:
        snapshot_download(DEFAULT_LABEL_MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    except OSError:
        pytest.skip(f"needs {DEFAULT_LABEL_MODEL} from the Hugging Face Hub")
    result = label([ASTRONAUT_PATH, CAT_PATH], "cat,face=human face,giraffe", tmp_path / "data")
    assert result.box_counts == {"cat": 1, "face": 1, "giraffe": 0}
    astronaut, _ = load_dataset(result).splits["train"]
    np.testing.assert_allclose(astronaut.boxes, [[180, 72, 272, 178]], atol=15)
