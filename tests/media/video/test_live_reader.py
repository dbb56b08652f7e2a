import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest

from lookonce.core.errors import InputError
from lookonce.core.files import write_file
from lookonce.media.video import containers
from lookonce.media.video.reader import open_video
from lookonce.media.video.source import VideoSource
from tests.helpers import wait_until
from tests.media.support import DETECT_COMMAND, count_lines, probe_frame_times, read_frames, read_json_lines, write_clip
from tests.media.video.servers import (
    find_free_ports,
    run_mediamtx,
    send_in_real_time,
    serve_live_stream,
    write_certificate,
)

FRAME_RATE = 25


@pytest.fixture(scope="module")
def clip_path(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "a.mp4", "-bf", 0, "-c:a", "aac", rate=FRAME_RATE, seconds=2)


@pytest.fixture
def ports():
    return dict(zip(("rtsp", "rtsps", "rtmp", "rtmps"), find_free_ports(4), strict=True))


@pytest.fixture
def run_camera(clip_path, ports, tmp_path):
    """A function that returns a context in which mediamtx serves the clip under a name."""
    certificate_path = write_certificate(tmp_path / "server.crt")

    @contextmanager
    def publish_clip(name):
        output_options = ("-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{ports['rtsp']}/{name}")
        with run_mediamtx(tmp_path, ports, certificate_path) as log_path, send_in_real_time(clip_path, *output_options):
            wait_until(lambda: "is publishing" in log_path.read_text())
            yield

    return publish_clip


def test_slow_consumer_gets_the_newest_frame(clip_path, free_port, caplog):
    with serve_live_stream(clip_path, free_port) as url, closing(open_video(VideoSource(url, "url"))) as reader:
        frames = iter(reader)
        first_frame = next(frames)
        wait_until(lambda: reader._next_index > first_frame.index + 10)
        second_frame = next(frames)
    assert second_frame.index >= first_frame.index + 10
    assert second_frame.time - first_frame.time == pytest.approx(
        (second_frame.index - first_frame.index) / FRAME_RATE, abs=0.05
    )
    assert "were dropped to keep up" in caplog.text


def test_rtsp_dropout_is_bridged_and_reported(run_camera, start_process, ports, tmp_path):
    json_path = tmp_path / "frames.jsonl"
    url = f"rtsp://admin:s3cret@127.0.0.1:{ports['rtsp']}/private"
    with run_camera("private"):
        command = [*DETECT_COMMAND, url, "--json", json_path, "--save", tmp_path / "out", "--reconnect", 4]
        process = start_process(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        wait_until(lambda: count_lines(json_path) > 10)
    time.sleep(1)
    with run_camera("private"):
        line_count = count_lines(json_path)
        wait_until(lambda: count_lines(json_path) > line_count + 10)
    output = process.communicate(timeout=30)[0]
    assert process.returncode == 1 and "did not resume within 4 s" in output
    assert output.count("reconnected after a gap of") == 1
    records = read_json_lines(json_path)
    times = [record["time"] for record in records]
    assert np.diff([record["frame"] for record in records]).min() > 0
    assert np.diff(times).min() > 0 and np.diff(times).max() > 1
    [video_path] = (tmp_path / "out").iterdir()
    assert np.diff(probe_frame_times(video_path)) == pytest.approx(np.diff(times), abs=1e-3)
    assert "s3cret" not in f"{output}{records}{video_path.name}"


@pytest.mark.parametrize("scheme", ["rtsps", "rtmps"])
def test_encrypted_stream_needs_a_trusted_certificate(run_camera, run_detect, ports, tmp_path, monkeypatch, scheme):
    url = f"{scheme}://127.0.0.1:{ports[scheme]}/public"
    with run_camera("public"):
        result = run_detect(url, "--reconnect", 0)
        assert result.exit_code == 1 and "SSL_CERT_FILE" in result.stderr
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.crt"))
        with closing(open_video(VideoSource(url, "url"))) as reader:
            assert reader.is_live and next(iter(reader)).width == 320


def test_killed_recording_of_a_camera_lacks_at_most_two_seconds(run_camera, start_process, ports, tmp_path):
    json_path = tmp_path / "frames.jsonl"
    with run_camera("public"):
        url = f"rtsp://127.0.0.1:{ports['rtsp']}/public"
        process = start_process([*DETECT_COMMAND, url, "--json", json_path, "--save", tmp_path / "out"])
        wait_until(lambda: count_lines(json_path) > 3 * FRAME_RATE)
        process.send_signal(signal.SIGKILL)
        process.wait()
    [video_path] = (tmp_path / "out").iterdir()
    assert probe_frame_times(video_path)[-1] > read_json_lines(json_path)[-1]["time"] - 2


def test_live_hls_loses_no_frame_and_ends(run_detect, clip_path, tmp_path, server_url):
    playlist_path = tmp_path / "live.m3u8"
    options = ("-hls_time", 1, "-hls_list_size", 0, playlist_path)
    with send_in_real_time(clip_path, *options, loop_count=1):
        wait_until(playlist_path.exists)
        result = run_detect(f"{server_url}/live.m3u8")
    assert result.exit_code == 0 and "reconnect" not in result.stderr and "dropped" not in result.stderr
    assert len(result.records) > 2 * FRAME_RATE
    assert [record["frame"] for record in result.records] == list(range(len(result.records)))


def test_credentials_appear_in_no_output(run_detect, clip_path, tmp_path, free_port):
    url = f"http://user:s3cret@127.0.0.1:{free_port}/live?token=s3cret"
    with serve_live_stream(clip_path, free_port, loop_count=0):
        served_result = run_detect(url, "--save", tmp_path, "--reconnect", 0)
    refused_result = run_detect(url, url.replace("http", "rtsp"))
    [video_path] = tmp_path.iterdir()
    assert served_result.records and read_frames(video_path)
    assert refused_result.stderr.count("cannot be opened") == 2
    assert "s3cret" not in f"{served_result}{refused_result}{video_path.name}{video_path.read_bytes()}"


@pytest.mark.parametrize(
    ("url_template", "output_options"),
    [
        ("udp://127.0.0.1:{}", ("-f", "mpegts")),
        ("tcp://127.0.0.1:{}", ("-f", "mpegts", "-listen", 1)),
        ("http://127.0.0.1:{}/a.flv", ("-f", "flv", "-listen", 1)),
        ("http://127.0.0.1:{}/a.jpg", ("-c:v", "mjpeg", "-f", "mpjpeg", "-listen", 1)),
        ("http://127.0.0.1:{}/a.mjpeg", ("-c:v", "mjpeg", "-f", "mjpeg", "-listen", 1)),
    ],
)
def test_real_time_sender_is_live(clip_path, free_port, url_template, output_options):
    url = url_template.format(free_port)
    with send_in_real_time(clip_path, *output_options, url) as process:
        wait_until(psutil.Process(process.pid).net_connections)
        with closing(open_video(VideoSource(url, "url"))) as reader:
            assert reader.is_live and next(iter(reader)).width == 320


def test_ctrl_c_ends_a_stalled_stream(start_process, clip_path, free_port, tmp_path):
    json_path = tmp_path / "frames.jsonl"
    url = f"tcp://127.0.0.1:{free_port}"
    with send_in_real_time(clip_path, "-f", "mpegts", "-listen", 1, url) as sender:
        wait_until(psutil.Process(sender.pid).net_connections)
        process = start_process([*DETECT_COMMAND, url, "--json", json_path, "--save", tmp_path / "out"])
        wait_until(lambda: count_lines(json_path) > 5)
        sender.send_signal(signal.SIGSTOP)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    [video_path] = (tmp_path / "out").iterdir()
    assert len(probe_frame_times(video_path)) >= count_lines(json_path)


def test_silent_connection_times_out(run_camera, ports, monkeypatch):
    monkeypatch.setattr(containers, "READ_TIMEOUT_SECONDS", 1.0)
    source = VideoSource(f"rtsp://127.0.0.1:{ports['rtsp']}/public", "url", reconnect_timeout=0)
    with run_camera("public"), closing(open_video(source)) as reader:
        frames = iter(reader)
        next(frames)
        [server] = [child for child in psutil.Process().children() if child.name() == "mediamtx"]
        server.suspend()
        with pytest.raises(InputError, match="no data arrived"):
            list(frames)


def test_wrong_rtsp_password_is_named(run_camera, run_detect, ports):
    with run_camera("private"):
        result = run_detect(f"rtsp://admin:wr0ng@127.0.0.1:{ports['rtsp']}/private")
    assert result.exit_code == 1 and "401" in result.stderr and "wr0ng" not in result.stderr


def test_hls_reconnection_repeats_no_frame(tmp_path, server_url, caplog):
    write_clip(tmp_path / "all.m3u8", "-hls_time", 1, seconds=4, filters="scale=64:48")

    def write_playlist(segment_count, ending=""):
        entries = "".join(f"#EXTINF:1,\nall{index}.ts\n" for index in range(segment_count))
        write_file(tmp_path / "live.m3u8", f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{entries}{ending}")

    def restore_playlist():
        wait_until(lambda: "reconnecting" in caplog.text)
        write_playlist(4, "#EXT-X-ENDLIST\n")

    write_playlist(2)
    with closing(open_video(VideoSource(f"{server_url}/live.m3u8", "url"))) as reader:
        (tmp_path / "live.m3u8").unlink()
        threading.Thread(target=restore_playlist, daemon=True).start()
        time.sleep(1.5)  # a consumer that starts late loses no frame
        timestamps = [frame.av_frame.pts for frame in reader]
    assert np.diff(timestamps).tolist() == [9000] * 39
    assert "reconnected" in caplog.text
