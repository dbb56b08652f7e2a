import av
import numpy as np
import pytest

from tests.helpers import CAT_PATH, read_pixels, require_shared_case, require_shared_data, write_test_file
from tests.media.support import compute_mean_error, probe_frame_times, read_frames, run_ffmpeg, write_clip


def get_times(records):
    return [record["time"] for record in records]


def test_real_file_loses_no_frame(run_detect):
    records = run_detect(require_shared_data("video") / "car-detection.mp4", "--size", 160).records
    assert [record["frame"] for record in records] == list(range(377))
    assert get_times(records) == pytest.approx(np.arange(377) / 12.5)
    assert any(detection["label"] == "car" for record in records for detection in record["detections"])


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mkv", "libx264", "yuv420p10le"),
        ("a.ts", "libx264", "yuv420p"),
        ("a.h264", "libx264", "yuv420p"),
        ("a.avi", "libx264", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.mov", "png", "rgb24"),
        ("a.webm", "libvpx", "yuv420p"),
    ],
)
def test_format_keeps_colors_and_times(run_detect, detector, tmp_path, name, codec, pixel_format):
    path = write_clip(tmp_path / name, codec=codec, pixel_format=pixel_format, filters="scale=450:300")
    result = run_detect(path, "--save", tmp_path / "out", "--size", 352, "--score", 0.5)
    assert result.exit_code == 0
    assert get_times(result.records) == pytest.approx(np.arange(10) / 10, abs=1e-3)
    assert all(record["detections"][0]["label"] == "cat" for record in result.records)
    center = np.s_[60:240, 60:380]
    for pixels in (next(detector.stream(path)).picture(), read_frames(tmp_path / "out" / "a.mp4")[0][1]):
        assert pixels[center].mean((0, 1)) == pytest.approx(read_pixels(CAT_PATH)[center].mean((0, 1)), abs=3)


@pytest.mark.parametrize(("degrees", "is_mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_rotation_equals_ffmpeg(run_detect, detector, tmp_path, degrees, is_mirrored):
    path = tmp_path / "a.mp4"
    with av.open(write_clip(tmp_path / "stored.mp4", seconds=0.2)) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    expected = read_pixels(run_ffmpeg("-i", path, "-frames:v", 1, tmp_path / "upright.png"))
    result = next(detector.stream(path))
    assert (result.height, result.width, 3) == expected.shape
    assert compute_mean_error(result.picture(), expected) < 3
    run_detect(path, "--save", tmp_path / "out", "--score", 1)
    assert compute_mean_error(read_frames(tmp_path / "out" / "a.mp4")[0][1], expected) < 5


def test_avi_with_b_frames_has_even_times(run_detect, tmp_path):
    result = run_detect(require_shared_case("avi-b-frames") / "clip.avi", "--save", tmp_path)
    assert result.exit_code == 0
    assert get_times(result.records) == pytest.approx(np.arange(50) / 25)
    assert probe_frame_times(tmp_path / "clip.mp4") == pytest.approx(np.arange(50) / 25)


def test_xvid_avi_with_b_frames_has_even_times(run_detect, tmp_path):
    result = run_detect(write_clip(tmp_path / "a.avi", "-bf", 2, codec="mpeg4", seconds=2))
    assert result.exit_code == 0
    assert get_times(result.records) == pytest.approx(np.arange(20) / 10)


@pytest.mark.parametrize(("name", "options"), [("a.mp4", ("-movflags", "faststart")), ("a.mkv", ()), ("a.avi", ())])
def test_truncated_file_gives_its_frames_and_an_error(run_detect, tmp_path, name, options):
    data = write_clip(tmp_path / name, *options, seconds=4).read_bytes()
    path = write_test_file(tmp_path / name, data[: len(data) * 2 // 3])
    result = run_detect(path, CAT_PATH, "--save", tmp_path / "out")
    assert result.exit_code == 1 and f"{name}: the file is" in result.stderr and "truncated" in result.stderr
    assert 5 < len(result.records) - 1 == len(read_frames(tmp_path / "out" / "a.mp4")) < 40
    assert result.records[-1]["source"] == str(CAT_PATH)


@pytest.mark.parametrize("name", ["a.ts", "a.mpg", "a.mkv"])
@pytest.mark.parametrize("fill", ["zeros", "noise"])
def test_decoding_resumes_after_corrupt_data(run_detect, tmp_path, name, fill):
    codec = "mpeg2video" if name == "a.mpg" else "libx264"
    path = write_clip(
        tmp_path / name, "-q:v", 2, "-qp", 10, codec=codec, seconds=10, filters="scale=160:120,noise=alls=30:allf=t"
    )
    data = bytearray(path.read_bytes())
    start = len(data) // 3
    byte_count = 150_000  # above the 64 KB within which FFmpeg resynchronizes
    data[start : start + byte_count] = (
        bytes(byte_count) if fill == "zeros" else np.random.default_rng(0).bytes(byte_count)
    )
    result = run_detect(write_test_file(path, data))
    times = get_times(result.records)
    assert 50 < len(times) < 100 and times[-1] == pytest.approx(9.9, abs=0.11) and (np.diff(times) > 0).all()
    assert result.exit_code == 1 and f"{name}: the file is corrupt" in result.stderr


def test_joined_recordings_have_increasing_times(run_detect, tmp_path):
    data = write_clip(tmp_path / "a.ts").read_bytes()
    records = run_detect(write_test_file(tmp_path / "a.ts", data * 3)).records
    assert get_times(records) == pytest.approx(np.arange(30) / 10)


def test_ycgco_video_keeps_its_colors(run_detect, detector, tmp_path):
    expected = read_pixels(CAT_PATH)[:, :450]
    matrix = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4  # H.273, equations 44 to 46
    planes = (expected @ matrix.T * 219 / 255 + [16, 128, 128]).round().astype(np.uint8).transpose(2, 0, 1)
    raw_input = ("-s", "450x300", "-pix_fmt", "yuv444p", "-i", write_test_file(tmp_path / "a.yuv", planes.tobytes()))
    path = run_ffmpeg(*raw_input, "-qp", 0, "-bsf:v", "h264_metadata=matrix_coefficients=8", tmp_path / "a.mp4")
    assert compute_mean_error(next(detector.stream(path)).picture(), expected) < 1
    assert run_detect(path, "--save", tmp_path / "out", "--score", 1).exit_code == 0
    assert compute_mean_error(read_frames(tmp_path / "out" / "a.mp4")[0][1], expected) < 5


@pytest.mark.parametrize("matrix", [10, 14], ids=["bt2020-constant-luminance", "ictcp"])
def test_unsupported_color_space_names_the_file(run_detect, tmp_path, matrix):
    path = write_clip(tmp_path / "a.mp4", "-bsf:v", f"h264_metadata=matrix_coefficients={matrix}", seconds=0.2)
    result = run_detect(path, CAT_PATH)
    assert result.exit_code == 1 and "a.mp4: " in result.stderr and "color space is not supported" in result.stderr
    assert [record["source"] for record in result.records] == [str(CAT_PATH)]


def test_each_invalid_video_gets_one_error(run_detect, tmp_path):
    paths = [
        write_test_file(tmp_path / "empty.mp4", ""),
        write_test_file(tmp_path / "text.mkv", "not a video\n" * 100),
        run_ffmpeg("-f", "lavfi", "-i", "sine", "-t", 0.1, tmp_path / "audio.mp4"),
    ]
    result = run_detect(*paths)
    assert result.exit_code == 1
    assert all(str(path) in line for path, line in zip(paths, result.stderr.splitlines(), strict=True))


def test_track_ids_restart_for_each_source(run_detect, tmp_path):
    path = write_clip(tmp_path / "a.mp4")
    result = run_detect(path, path, "--track", "--size", 352)
    assert [record["detections"][0]["track_id"] for record in result.records] == [1] * 20
    assert result.stderr.count("10 frames; objects tracked: 1 cat") == 2
