"""The sinks that write into a directory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lookonce import OutputConfig, VideoWriter, load_dataset, process_sources
from lookonce.datasets.formats.registry import WRITABLE_FORMATS
from lookonce.inference.pipeline import Pipeline
from lookonce.sinks.crops import get_directory_name
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, read_pixels, snapshot_directory, write_test_file
from tests.media.support import read_frames


def measure_sharpness(pixels):
    return np.abs(np.diff(pixels.astype(float), axis=1)).mean()


def test_save_never_overwrites(run_cli, tmp_path):
    write_test_file(tmp_path / "a" / "x.png", CAT_PATH.read_bytes())
    write_test_file(tmp_path / "b" / "x.png", ASTRONAUT_PATH.read_bytes())
    original_files = snapshot_directory(tmp_path)
    assert run_cli("detect", tmp_path / "a", tmp_path / "b", "--save", tmp_path / "a").exit_code == 0
    assert original_files.items() <= snapshot_directory(tmp_path).items()
    assert 0.005 < (read_pixels(tmp_path / "a" / "x-2.png") != read_pixels(CAT_PATH)).mean() < 0.2
    assert read_pixels(tmp_path / "a" / "x-3.png").shape == (512, 512, 3)


def test_concurrent_runs_get_distinct_names(detector, tmp_path):
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(lambda _: process_sources(detector, [CAT_PATH] * 4, OutputConfig(save=tmp_path)), range(3)))
    assert [read_pixels(path).shape for path in tmp_path.iterdir()] == [(300, 451, 3)] * 12


def test_originals_in_the_output_directory_are_read_and_results_are_not(run_cli, tmp_path):
    paths = [write_test_file(tmp_path / name, CAT_PATH.read_bytes()) for name in ("a/inner.png", "outer.png")]
    for _ in range(2):
        result = run_cli("detect", tmp_path, "--save", tmp_path / "a", "--json", "-")
        assert [record["source"] for record in result.records] == list(map(str, paths))


@pytest.mark.parametrize("options", [(), ("--track",), ("--classes", "dog")])
def test_blur_covers_the_class_even_if_it_is_not_reported(run_cli, tmp_path, options):
    run_cli("detect", ASTRONAUT_PATH, "--save", tmp_path, "--blur", "person", *options)
    saved_pixels = read_pixels(tmp_path / "astronaut.png")
    original_pixels = read_pixels(ASTRONAUT_PATH)
    face = np.s_[80:180, 180:270]
    assert measure_sharpness(saved_pixels[face]) < measure_sharpness(original_pixels[face]) / 5
    assert (saved_pixels[:100, 480:] == original_pixels[:100, 480:]).all()


def test_crop_has_the_pixels_of_its_box(detector, tmp_path):
    process_sources(detector, CAT_PATH, OutputConfig(save_crops=tmp_path))
    [expected_pixels] = detector(CAT_PATH).crops()
    assert np.abs(read_pixels(tmp_path / "cat" / "chelsea_0.jpg").astype(int) - expected_pixels).mean() < 4


@pytest.mark.parametrize(
    ("label", "expected"), [("../up", "___up"), ("a\\b:c", "a_b_c"), ("NUL", "NUL_"), (" ", "_"), ("猫", "猫")]
)
def test_class_name_is_one_path_component(label, expected):
    assert get_directory_name(label) == expected


def test_lines_zones_and_trails_are_drawn(run_cli, frame_paths, tmp_path):
    regions = ("--line", "gate=0,216,768,216", "--zone", "bay=600,300,700,300,700,400,600,400")
    run_cli("detect", *frame_paths, "--model", "dense-n", *regions, "--save", tmp_path)
    difference = np.abs(read_pixels(tmp_path / "23.jpg").astype(int) - read_pixels(frame_paths[23])).max(2)
    assert difference[214:219, 740].max() > 60  # the line
    assert difference[370, 698:703].max() > 60  # the zone
    assert difference[150, 400:490].max() > 30  # the trail, above the person
    assert difference[:100, :300].max() < 10


@pytest.mark.parametrize("format_name", WRITABLE_FORMATS)
def test_dataset_loads_as_the_detections(run_cli, tmp_path, format_name):
    [record] = run_cli("detect", CAT_PATH, "--json", "-", "--labels", format_name, "--save", tmp_path).records
    dataset = load_dataset(tmp_path)
    [sample] = dataset.samples()
    assert dataset.label_model
    assert dataset.classes[sample.class_ids[0]] == "cat"
    assert np.allclose(sample.boxes, [detection["box"] for detection in record["detections"]], atol=0.02)
    assert (read_pixels(sample.path) == read_pixels(CAT_PATH)).all()


def test_dataset_encodes_arrays(detector, tmp_path):
    process_sources(detector, [read_pixels(CAT_PATH)] * 2, OutputConfig(save=tmp_path, labels="yolo"))
    assert [read_pixels(sample.path).shape for sample in load_dataset(tmp_path).samples()] == [(300, 451, 3)] * 2


def test_blur_outlasts_missed_detections_by_one_second(detector, tmp_path, monkeypatch):
    def detect_in_first_frame(self, frame, *arguments):
        return detect_frame(self, frame, *arguments)[: 0 if frame.index else None]

    detect_frame = Pipeline.detect_frame
    monkeypatch.setattr(Pipeline, "detect_frame", detect_in_first_frame)
    with VideoWriter(tmp_path / "a.mp4", fps=2) as writer:
        for _ in range(4):
            writer.write(ASTRONAUT_PATH)
    process_sources(detector, tmp_path / "a.mp4", OutputConfig(save=tmp_path / "out", blur="person"))
    face = np.s_[80:180, 180:270]
    max_sharpness = measure_sharpness(read_pixels(ASTRONAUT_PATH)[face]) / 3
    frames = read_frames(tmp_path / "out" / "a.mp4")
    assert [measure_sharpness(pixels[face]) < max_sharpness for _, pixels in frames] == [True, True, True, False]


@pytest.mark.parametrize(("flag", "value"), [("--save", "out.mp4"), ("--save-crops", "out.jpg"), ("--save", "")])
def test_directory_output_refuses_a_file_name(run_cli, tmp_path, monkeypatch, flag, value):
    monkeypatch.chdir(tmp_path)
    result = run_cli("detect", CAT_PATH, flag, value)
    assert result.exit_code == 2 and flag in result.stderr
    assert not list(tmp_path.iterdir())
