import shutil
import subprocess
import sys

import numpy as np
import pytest

from lookonce import load_dataset
from lookonce.core.errors import InputError
from lookonce.datasets.conversion import convert_dataset, split_dataset
from lookonce.datasets.formats.registry import WRITABLE_FORMATS
from lookonce.datasets.writer import DatasetWriter, create_writer
from tests.datasets.support import generate_scene, list_splits, write_flat_dataset, write_split_directories
from tests.helpers import write_shapes_dataset

KILLED_CONVERSION = """
import os, sys
from lookonce.datasets import conversion, writer
writer.DatasetWriter.close = lambda self: os._exit(0)
conversion.convert_dataset(sys.argv[1], "yolo", sys.argv[2])
"""


def map_names_to_splits(directory):
    splits = list_splits(load_dataset(directory))
    return {name.rpartition("/")[2]: split for split, names in splits.items() for name in names}


def write_photos(root, count, class_name="dog"):
    return write_flat_dataset(root, {f"IMG_{class_name}{index}.jpg": [class_name] for index in range(count)})


def write_panning_video(root, prefix, frame_count, seed):
    """Consecutive frames are similar; the first and the last are not."""
    names = [f"{prefix}{index}.jpg" for index in range(frame_count)]
    write_flat_dataset(root, {name: ["dog"] for name in names})
    scene = generate_scene(seed, (300, 80))
    for index, name in enumerate(names):
        scene.crop((5 * index, 0, 5 * index + 100, 80)).save(root / name)
    return names


@pytest.mark.parametrize("format_name", WRITABLE_FORMATS)
@pytest.mark.parametrize("exists", [False, True])
def test_interrupted_conversion_leaves_no_dataset(tmp_path, monkeypatch, format_name, exists):
    source = write_split_directories(tmp_path / "in", "voc")
    output_directory = tmp_path / "out"
    if exists:
        output_directory.mkdir()
    add_image = DatasetWriter.add_image

    def interrupt_at_val(writer, sample, splits):
        if splits == ["val"]:
            with pytest.raises(InputError):  # the state that SIGKILL would leave
                load_dataset(output_directory)
            raise KeyboardInterrupt
        add_image(writer, sample, splits)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DatasetWriter, "add_image", interrupt_at_val)
        convert_dataset(source, format_name, output_directory)
    assert not list(tmp_path.rglob(".*"))
    assert output_directory.exists() == exists
    assert len(load_dataset(convert_dataset(source, format_name, output_directory)).samples()) == 6


@pytest.mark.parametrize("exists", [False, True])
def test_next_conversion_removes_the_files_of_a_killed_one_but_not_of_a_running_one(tmp_path, exists):
    source = load_dataset(write_photos(tmp_path / "in", 1))
    if exists:
        (tmp_path / "out").mkdir()
    with create_writer("voc", tmp_path / "running", source.classes) as writer:
        writer.add_image(source.samples()[0])
        subprocess.run([sys.executable, "-c", KILLED_CONVERSION, source.root, tmp_path / "out"], check=True)
        assert len(list(tmp_path.rglob(".*.partial"))) == 2
        convert_dataset(source, "coco", tmp_path / "out")
    assert not list(tmp_path.rglob(".*"))
    assert [len(load_dataset(tmp_path / name).samples()) for name in ("running", "out")] == [1, 1]


def test_model_label_marker_survives_conversion_and_splitting(tmp_path):
    source = load_dataset(write_shapes_dataset(tmp_path / "in"))
    with create_writer("coco", tmp_path / "labeled", source.classes, label_model="owl") as writer:
        for sample in source.samples():
            writer.add_image(sample)
    assert load_dataset(tmp_path / "labeled/annotations/instances_train.json").label_model == "owl"
    converted = convert_dataset(tmp_path / "labeled", "yolo", tmp_path / "converted")
    assert load_dataset(split_dataset(converted, tmp_path / "split").directory / "data.yaml").label_model == "owl"
    assert source.label_model is None


@pytest.mark.parametrize("seed", range(4))
def test_split_keeps_related_images_together_and_classes_on_all_sides(tmp_path, seed):
    source = write_photos(tmp_path / "in", 40)
    write_photos(source, 3, "rare")
    unrelated_frames = [f"cam.mp4_{index}.jpg" for index in range(4)]
    augmentations = [f"x_jpg.rf.{digit * 32}.jpg" for digit in "abc"]
    write_flat_dataset(source, {name: ["dog"] for name in [*unrelated_frames, *augmentations, "copy.jpg", "small.jpg"]})
    shutil.copy(source / "IMG_dog0.jpg", source / "copy.jpg")
    for name, brightness in (("IMG_dog1.jpg", 1), ("small.jpg", 0.8)):
        generate_scene(1).point(lambda value, factor=brightness: value * factor).save(source / name)
    videos = [write_panning_video(source, f"{letter}_", 8, number) for number, letter in enumerate("pqr", 10)]

    result = split_dataset(source, tmp_path / "out", val=0.25, test=0.15, seed=seed)
    splits = map_names_to_splits(result)
    for group in (
        *videos,
        unrelated_frames,
        augmentations,
        ["copy.jpg", "IMG_dog0.jpg"],
        ["small.jpg", "IMG_dog1.jpg"],
    ):
        assert len({splits[name] for name in group}) == 1, group
    assert {splits[f"IMG_rare{index}.jpg"] for index in range(3)} == {"train", "val", "test"}
    assert len(splits) == 76
    assert np.allclose([result.split_sizes["val"], result.split_sizes["test"]], [19, 11], atol=4)


def test_split_depends_only_on_the_seed(tmp_path):
    source = write_photos(tmp_path / "in", 20)
    results = [map_names_to_splits(split_dataset(source, tmp_path / f"out{n}", seed=n // 2)) for n in range(3)]
    assert results[0] == results[1] != results[2]


def test_single_video_is_cut_in_time(tmp_path, caplog):
    names = write_panning_video(tmp_path / "in", "frame", 20, 0)
    splits = map_names_to_splits(split_dataset(tmp_path / "in", tmp_path / "out"))
    assert [splits[name] for name in names] == ["train"] * 16 + ["val"] * 4
    assert "one video" in caplog.text


def test_single_video_has_every_class_on_both_sides(tmp_path):
    source = write_flat_dataset(tmp_path / "in", {f"frame{n}.jpg": ["cat" if n < 10 else "dog"] for n in range(40)})
    dataset = load_dataset(split_dataset(source, tmp_path / "out"))
    assert [{int(sample.class_ids[0]) for sample in split} for split in dataset.splits.values()] == [{0, 1}] * 2
    assert len(dataset.splits["val"]) == 8


def test_split_keeps_an_existing_test_split(tmp_path):
    source = write_flat_dataset(tmp_path / "in", {"test/held.jpg": ["dog"]})
    write_photos(source / "train", 10)
    result = split_dataset(source, tmp_path / "out")
    assert result.split_sizes == {"train": 8, "val": 2, "test": 1}
    assert map_names_to_splits(result)["held.jpg"] == "test"
