import random

import pytest
from PIL import Image

from lookonce import LookonceError
from lookonce.media.directories import MAX_VISIT_COUNT, get_natural_sort_key
from lookonce.media.sources import expand_source
from tests.helpers import CAT_PATH, require_shared_case, write_test_file
from tests.media.support import write_clip


def test_natural_order_equals_numeric_order():
    rng = random.Random(0)
    pairs = list({(rng.randrange(12), rng.randrange(10 ** rng.randrange(1, 25))) for _ in range(500)})
    names = {pair: f"camera{pair[0]}_{pair[1]:0{rng.randrange(1, 6)}}.jpg" for pair in pairs}
    assert sorted(names.values(), key=get_natural_sort_key) == [names[pair] for pair in sorted(pairs)]


def test_directories_and_globs_are_in_natural_order(tmp_path):
    names = ("day2/9.jpg", "day2/10.jpg", "day10/1.jpg")
    expected = [str(write_test_file(tmp_path / name, "")) for name in names]
    for source in (tmp_path, f"{tmp_path}/*", f"{tmp_path}/**/*.jpg"):
        assert list(expand_source(source)) == expected


def test_unpadded_frame_numbers_give_one_track(run_detect):
    directory = require_shared_case("unpadded-frame-numbers") / "frames"
    records = run_detect(directory, "--track", "--size", 352).records
    assert [record["source"] for record in records] == [str(directory / f"{number}.jpg") for number in range(1, 13)]
    assert [[detection["track_id"] for detection in record["detections"]] for record in records] == [[1]] * 12


def test_link_to_itself_does_not_hide_the_other_files(tmp_path):
    path = write_test_file(tmp_path / "a.jpg", "")
    (tmp_path / "link").symlink_to("link")
    assert list(expand_source(tmp_path)) == [str(path)]


def test_nested_pairs_of_links_are_refused_past_the_limit(tmp_path):
    depth = 30
    write_test_file(tmp_path / str(depth) / "a.jpg", "")
    for level in range(depth):
        (tmp_path / str(level)).mkdir()
        for name in "ab":
            (tmp_path / str(level) / name).symlink_to(tmp_path / str(level + 1))
    inputs = list(expand_source(tmp_path / "0"))
    assert sum(isinstance(item, str) for item in inputs) == MAX_VISIT_COUNT
    assert "paths to one directory" in str(inputs[-1])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".flv", ".ts"])
def test_video_without_suffix_is_identified_by_content(detector, tmp_path, suffix):
    write_clip(tmp_path / f"clip{suffix}", rate=3)
    path = (tmp_path / f"clip{suffix}").rename(tmp_path / "download")
    assert [result.frame for result in detector.stream(path)] == [0, 1, 2]
    with pytest.raises(LookonceError, match="is not one image"):
        detector(path)


@pytest.mark.parametrize("image_format", ["avif", "gif", "webp"])
def test_image_without_suffix_is_not_a_video(tmp_path, image_format):
    Image.open(CAT_PATH).resize((64, 48)).save(tmp_path / "download", image_format)
    assert list(expand_source(tmp_path / "download")) == [str(tmp_path / "download")]
