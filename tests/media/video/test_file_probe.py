import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from lookonce.media.video import file_probe
from lookonce.media.video.reader import open_video
from lookonce.media.video.source import VideoSource
from tests.media.support import write_clip
from tests.media.video.servers import UnknownLengthHandler, serve_directory

FRAME_RATE = 25


def measure_simulated_pace(monkeypatch, timestamps, arrival_times):
    clock = SimpleNamespace(time=0)
    monkeypatch.setattr(file_probe, "time", SimpleNamespace(monotonic=lambda: clock.time))

    def generate_packets():
        for timestamp, clock.time in zip(timestamps, arrival_times, strict=True):
            yield SimpleNamespace(stream="video", size=1000, dts=timestamp, time_base=1)

    return file_probe.measure_pace(generate_packets(), [], "video", 1 / FRAME_RATE)


@pytest.mark.parametrize(
    ("speed", "expected"), [(0.2, "irregular"), (0.9, "irregular"), (1, "real time"), (1.5, "irregular"), (3, "fast")]
)
def test_pace_of_a_constant_speed(monkeypatch, speed, expected):
    timestamps = np.arange(1000) / FRAME_RATE
    assert measure_simulated_pace(monkeypatch, timestamps, timestamps / speed) == expected


@pytest.mark.parametrize("seed", range(20))
def test_live_stream_with_backlog_bursts_and_jitter_is_real_time(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    timestamps = np.arange(1000) / FRAME_RATE
    burst_seconds = rng.choice([1, 12, 50]) / FRAME_RATE
    send_times = np.ceil(timestamps / burst_seconds - 1e-6) * burst_seconds - rng.uniform(0, 10)
    arrival_times = np.maximum.accumulate((send_times + rng.uniform(0, 0.03, len(timestamps))).clip(0))
    timestamps[3:] += 1e6  # a discontinuity
    assert measure_simulated_pace(monkeypatch, timestamps, arrival_times) == "real time"


@pytest.mark.parametrize("is_repeatable", [True, False])
def test_slow_response_is_a_file_if_a_second_request_repeats_it(tmp_path, monkeypatch, is_repeatable):
    frame_count = 100
    options = {"rate": 100, "filters": "scale=160:120,noise=alls=60:allf=t"}
    contents = [write_clip(tmp_path / "a.ts", "-qp", qp, **options).read_bytes() for qp in (35, 34)]
    monkeypatch.setattr(file_probe, "WINDOW_SECONDS", 0.05)
    monkeypatch.setattr(file_probe, "MAX_LIVE_DRIFT_SECONDS", 0)

    class SlowHandler(UnknownLengthHandler):
        def copyfile(self, source, output):
            content = contents[0] if is_repeatable else contents.pop()
            for chunk in np.array_split(np.frombuffer(content, np.uint8), frame_count):
                time.sleep(0.012)
                output.write(chunk)

    with serve_directory(tmp_path, SlowHandler) as url, closing(open_video(VideoSource(f"{url}/a.ts", "url"))) as video:
        assert video.is_live != is_repeatable
        if is_repeatable:
            assert [frame.index for frame in video] == list(range(frame_count))
