"""Seeded mutations of image and video files. Set FUZZ_ROUNDS for a longer run."""

import multiprocessing
import os
import random
from contextlib import closing

import pytest
from PIL import Image

from lookonce import LookonceError, VideoWriter
from lookonce.media.images import read_image, read_image_size
from lookonce.media.video.reader import open_video
from lookonce.media.video.source import VideoSource
from tests.helpers import CAT_PATH
from tests.media.support import write_clip

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", 200))
VIDEO_ROUND_COUNT = ROUND_COUNT // 8
MAX_MEMORY_BYTES = 4 << 30
FIELD_VALUES = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\0\0\0\1", b"\0\x10\0\0", b"\0", b"\xff"]


def mutate_bytes(content, rng):
    """Overwrite, delete or truncate, most often in the first and last bytes, where the headers are."""
    data = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        offset = rng.choice([rng.randrange(len(data)), rng.randrange(200), -rng.randrange(1500)]) % len(data)
        value = rng.choice([*FIELD_VALUES, rng.randbytes(1), rng.randbytes(2)])
        data[offset : offset + len(value)] = value if rng.random() < 0.9 else b""
    return data[: rng.randrange(len(data))] if rng.random() < 0.1 else data


def decode_image(path):
    image = read_image(path)
    assert image.pixels.shape == (image.height, image.width, 3) and image.pixels.dtype == "uint8"
    assert read_image_size(path) == (image.width, image.height)


def transcode_video(path):
    with closing(open_video(VideoSource(str(path)))) as reader, VideoWriter(path.with_name("out.mp4")) as writer:
        previous_time = -1
        for frame in reader:
            assert frame.time > previous_time and frame.resize_to_rgb(32).shape == (32, 32, 3)
            previous_time = frame.time
            writer.write_frame(frame)


def count_refusals(read_file, path, round_count):
    """Return how many mutations raise a LookonceError. Any other exception propagates."""
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    read_file(path)
    content = path.read_bytes()
    rng = random.Random(0)
    refusal_count = 0
    for _ in range(round_count):
        path.with_name("out.mp4").unlink(missing_ok=True)
        path.write_bytes(mutate_bytes(content, rng))
        try:
            read_file(path)
        except LookonceError:
            refusal_count += 1
    return refusal_count


@pytest.fixture(scope="module")
def check_mutations():
    """A function that fuzzes in another process, so that a crash or a hang fails the test."""
    pytest.importorskip("resource")
    with multiprocessing.get_context("spawn").Pool(1) as pool:

        def run_in_worker(read_file, path, round_count):
            refusal_count = pool.apply_async(count_refusals, (read_file, path, round_count)).get(60 + ROUND_COUNT / 20)
            assert refusal_count > 0

        yield run_in_worker


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp", "gif"])
def test_mutated_image_gives_pixels_or_a_clear_error(check_mutations, tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(CAT_PATH).resize((24, 16)).save(path := tmp_path / f"a.{suffix}", exif=exif)
    check_mutations(decode_image, path, ROUND_COUNT)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "flv"])
def test_mutated_video_gives_frames_or_a_clear_error(check_mutations, tmp_path, suffix):
    path = write_clip(tmp_path / f"a.{suffix}", "-c:a", "aac", "-b:a", "8k", seconds=0.5, filters="scale=32:24")
    check_mutations(transcode_video, path, VIDEO_ROUND_COUNT)
