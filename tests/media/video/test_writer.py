import signal
import subprocess
import time

import av
import numpy as np
import pytest

from lookonce import VideoWriter
from lookonce.core.errors import UsageError
from lookonce.media.video.frame import Frame
from tests.helpers import CAT_PATH, read_pixels, require_program, wait_until, write_test_file
from tests.media.support import (
    DETECT_COMMAND,
    compute_mean_error,
    count_lines,
    probe_frame_times,
    read_frames,
    read_json_lines,
    run_ffmpeg,
    write_clip,
)

GRAY_IMAGE = np.full((48, 64, 3), 128, np.uint8)


@pytest.mark.parametrize(
    ("rate", "filters"), [("30000/1001", "scale=320:240"), (30, "select='lt(n,5)+not(mod(n,7))',scale=64:48")]
)
def test_saved_video_keeps_frame_times_and_audio(run_detect, tmp_path, rate, filters):
    path = write_clip(tmp_path / "a.mp4", "-c:a", "aac", rate=rate, filters=filters)
    records = run_detect(path, "--save", tmp_path / "out").records
    expected_times = probe_frame_times(path)
    assert len(expected_times) > 5
    assert [record["time"] for record in records] == pytest.approx(expected_times, abs=1e-5)
    assert probe_frame_times(tmp_path / "out" / "a.mp4") == pytest.approx(expected_times, abs=1e-5)
    with av.open(tmp_path / "out" / "a.mp4") as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]
        samples = np.hstack([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert len(samples) / 48000 == pytest.approx(1, abs=0.07)
    assert np.abs(np.fft.rfft(samples)).argmax() * 48000 / len(samples) == pytest.approx(440, abs=3)


def test_odd_size_and_two_videos_with_one_stem(run_detect, tmp_path):
    names = ("a: 1%d.mkv", "a: 1%d.mp4")
    paths = [write_clip(tmp_path / name, filters="scale=321:241", pixel_format="yuv444p") for name in names]
    records = run_detect(*paths, "--save", tmp_path / "out").records
    assert {(record["width"], record["height"]) for record in records} == {(321, 241)}
    shapes = [[pixels.shape for _, pixels in read_frames(path)] for path in (tmp_path / "out").iterdir()]
    assert shapes == [[(242, 322, 3)] * 10] * 2


def test_resolution_change_within_a_video(run_detect, tmp_path):
    parts = [
        write_clip(tmp_path / "a.ts", filters=f"scale={size}").read_bytes() for size in ("160:120", "320:240", "80:60")
    ]
    result = run_detect(write_test_file(tmp_path / "a.ts", b"".join(parts)), "--save", tmp_path / "out", "--score", 1)
    assert [record["width"] for record in result.records] == [160] * 10 + [320] * 10 + [80] * 10
    frames = read_frames(tmp_path / "out" / "a.mp4")
    assert len(frames) == 30 and all(compute_mean_error(pixels, frames[0][1]) < 8 for _, pixels in frames)


@pytest.fixture(scope="module")
def long_video_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("video")
    path = write_clip(directory / "short.mp4", "-c:a", "aac", filters="scale=64:48")
    return run_ffmpeg("-stream_loop", 2000, "-i", path, "-c", "copy", directory / "a.mp4")


@pytest.mark.parametrize(
    ("signal_name", "signal_count"), [("SIGINT", 1), ("SIGINT", 20), ("SIGTERM", 1), ("SIGHUP", 1), ("SIGKILL", 1)]
)
def test_signal_leaves_a_playable_video_and_whole_lines(
    start_process, long_video_path, tmp_path, signal_name, signal_count
):
    json_path = tmp_path / "frames.jsonl"
    command = [*DETECT_COMMAND, long_video_path, "--save", tmp_path / "out", "--json", json_path]
    process = start_process(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: count_lines(json_path) > 50)
    for _ in range(signal_count):
        process.send_signal(signal.Signals[signal_name])
        time.sleep(0.002)
    stderr = process.communicate(timeout=30)[1]
    assert signal_count > 1 or "Traceback" not in stderr
    frame_indices = [record["frame"] for record in read_json_lines(json_path)]
    assert frame_indices == list(range(len(frame_indices)))
    lost_frame_count = len(frame_indices) - len(probe_frame_times(tmp_path / "out" / "a.mp4"))
    if signal_count == 1 and signal_name != "SIGKILL":
        assert process.returncode == 130 and lost_frame_count in (-1, 0)
    assert lost_frame_count <= 20  # two seconds
    assert not list(tmp_path.rglob("*.partial"))


def test_show_with_and_without_a_display(run_detect, tmp_path, monkeypatch):
    pytest.importorskip("tkinter")
    path = write_clip(tmp_path / "a.mp4")
    assert b"10 frames" in subprocess.check_output([require_program("xvfb-run"), "-a", *DETECT_COMMAND, path, "--show"])
    monkeypatch.delenv("DISPLAY", raising=False)
    result = run_detect(path, "--show")
    assert result.exit_code == 1 and "display" in result.stderr


def test_writer_keeps_colors_and_frame_rate(tmp_path):
    expected = read_pixels(CAT_PATH)[:, :450]
    with VideoWriter(path := tmp_path / "new" / "a.mp4", fps=12.5) as writer:
        for _ in range(5):
            writer.write(expected)
    assert probe_frame_times(path) == pytest.approx(np.arange(5) / 12.5)
    assert compute_mean_error(read_pixels(run_ffmpeg("-i", path, "-frames:v", 1, tmp_path / "a.png")), expected) < 4


def test_writer_takes_times_on_any_clock(tmp_path):
    with VideoWriter(tmp_path / "a.mp4") as writer:
        for frame_time in (1.7e9, 1.7e9 + 0.25, 1.7e9 + 3):
            writer.write(GRAY_IMAGE, frame_time)
        with pytest.raises(UsageError, match="`time` must not decrease"):
            writer.write(GRAY_IMAGE, 0)
    assert probe_frame_times(tmp_path / "a.mp4") == pytest.approx([0, 0.25, 3])


def test_caller_may_reuse_its_buffer(tmp_path):
    buffer = np.empty((480, 640, 3), np.uint8)
    with VideoWriter(tmp_path / "a.mp4") as writer:
        for value in range(0, 250, 10):
            buffer[:] = value
            writer.write(buffer)
    assert [pixels.mean() for _, pixels in read_frames(tmp_path / "a.mp4")] == pytest.approx(range(0, 250, 10), abs=3)


@pytest.mark.parametrize("size", [(32, 24), (128, 96)])
def test_writer_resizes_to_the_first_frame(tmp_path, size):
    with VideoWriter(tmp_path / "a.mp4") as writer:
        writer.write(GRAY_IMAGE)
        writer.write(np.full((*size[::-1], 3), 200, np.uint8))
    assert compute_mean_error(read_frames(tmp_path / "a.mp4")[1][1], np.full_like(GRAY_IMAGE, 200)) < 3


@pytest.mark.parametrize("fps", [0.2, 1, 5, 30])
def test_open_file_lacks_at_most_two_seconds(tmp_path, fps):
    frame_count = 10 + round(4 * fps)
    with VideoWriter(tmp_path / "a.mp4", fps) as writer:
        for _ in range(frame_count):
            writer.write(GRAY_IMAGE)
        wait_until(lambda: len(probe_frame_times(tmp_path / "a.mp4")) >= frame_count - max(1, 2 * fps), timeout=5)


def test_stalled_audio_does_not_delay_the_video(tmp_path):
    with VideoWriter(tmp_path / "a.mp4") as writer:
        for index in range(50):
            av_frame = av.VideoFrame.from_ndarray(GRAY_IMAGE, "rgb24")
            writer.write_frame(Frame(av_frame, 1, index, time=index / 10, duration=0.1, has_audio=True, is_live=True))
        wait_until(lambda: len(probe_frame_times(tmp_path / "a.mp4")) >= 30, timeout=5)
    assert len(probe_frame_times(tmp_path / "a.mp4")) == 50


def test_stride_keeps_the_duration_and_the_audio(run_detect, tmp_path):
    path = write_clip(tmp_path / "a.mp4", "-c:a", "aac", seconds=2)
    records = run_detect(path, "--stride", 6, "--save", tmp_path / "out").records
    assert [record["frame"] for record in records] == [0, 6, 12, 18]
    with av.open(tmp_path / "out" / "a.mp4") as container:
        durations = [float(stream.duration * stream.time_base) for stream in container.streams]
    assert durations == pytest.approx([2, 2], abs=0.07)


def test_writer_replaces_only_its_own_video(tmp_path):
    for frame_count in (100, 2):
        with VideoWriter(tmp_path / "a.mp4") as writer:
            for _ in range(frame_count):
                writer.write(GRAY_IMAGE)
        assert len(read_frames(tmp_path / "a.mp4")) == frame_count
    data = write_clip(tmp_path / "original.mp4").read_bytes()
    with pytest.raises(UsageError, match="original.mp4"):
        VideoWriter(tmp_path / "original.mp4")
    assert (tmp_path / "original.mp4").read_bytes() == data


@pytest.mark.parametrize(
    ("name", "fps"), [("a.avi", 30), ("a.mp4", 0), ("a.mp4", float("nan")), ("a.mp4", "30"), ("a.mp4", None)]
)
def test_writer_rejects_invalid_arguments(tmp_path, name, fps):
    with pytest.raises(UsageError, match="`path`|`fps`"):
        VideoWriter(tmp_path / name, fps)


def test_closed_writer_rejects_frames_and_creates_no_file(tmp_path):
    writer = VideoWriter(tmp_path / "a.mp4")
    writer.close()
    with pytest.raises(UsageError, match="closed"):
        writer.write(GRAY_IMAGE)
    assert not list(tmp_path.iterdir())


def test_write_failure_names_the_file_and_keeps_earlier_frames(long_video_path, tmp_path):
    command = [require_program("prlimit"), "--fsize=200000", *DETECT_COMMAND, long_video_path, "--save", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"{tmp_path / 'a.mp4'}: cannot be written" in result.stderr
    assert len(probe_frame_times(tmp_path / "a.mp4")) > 20


def test_unwritable_video_does_not_stop_other_outputs_or_sources(run_detect, tmp_path):
    wide_path = write_clip(tmp_path / "wide.mkv", filters="scale=16400:16", codec="ffv1")
    result = run_detect(wide_path, write_clip(tmp_path / "a.mp4"), "--save", tmp_path / "out")
    assert (result.exit_code, len(result.records)) == (1, 20)
    assert result.stderr.count("wide.mkv: 16400x16 cannot be saved as video") == 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.mp4"]


@pytest.mark.parametrize(("gap_seconds", "expected_seconds"), [(3000, 3000), (30_000, 3601)])
def test_recording_continues_after_a_long_gap(run_detect, tmp_path, gap_seconds, expected_seconds):
    clips = [write_clip(tmp_path / f"{gap}.ts", "-c:a", "aac", "-output_ts_offset", gap) for gap in (0, gap_seconds)]
    (tmp_path / "a.ts").write_bytes(b"".join(clip.read_bytes() for clip in clips))
    result = run_detect(tmp_path / "a.ts", "--save", tmp_path)
    assert result.records[10]["time"] == pytest.approx(gap_seconds, abs=0.5)
    times = probe_frame_times(tmp_path / "a.mp4")
    assert len(times) == 20 and times[10] == pytest.approx(expected_seconds, abs=0.5)
    with av.open(tmp_path / "a.mp4") as container:
        audio_times = [frame.time for frame in container.decode(audio=0)]
    assert audio_times[-1] == pytest.approx(times[-1], abs=0.3)


def test_frames_may_be_days_apart(tmp_path):
    with VideoWriter(tmp_path / "a.mp4") as writer:
        for day in range(8):
            writer.write(GRAY_IMAGE, day * 86_400)
    assert probe_frame_times(tmp_path / "a.mp4") == pytest.approx([3600 * day for day in range(8)], abs=0.01)
