import itertools
import socket
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest
from PIL import Image

from lookonce import Detector, LookonceError
from lookonce.inference.interleaving import interleave_in_threads
from lookonce.inference.streaming import SLOW_IMAGE_SECONDS
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, read_pixels, require_program


def make_frames():
    """The person, 3 empty frames and the cat. Ids that are only ranks would be 1 for both objects."""
    cat = read_pixels(CAT_PATH)
    person = np.zeros((300, 900, 3), np.uint8)
    person[:, :300] = Image.open(ASTRONAUT_PATH).convert("RGB").resize((300, 300))
    return [person] * 2 + [np.zeros_like(person)] * 3 + [np.pad(cat, ((0, 0), (449, 0), (0, 0)))] * 3


@pytest.mark.parametrize("form", ["list", "generator", "batch", "paths", "directory", "glob"])
def test_iterable_of_images_is_one_sequence(detector, tmp_path, form):
    frames = make_frames()
    paths = [tmp_path / f"{index + 8}.bmp" for index in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        Image.fromarray(frame).save(path)
    sources = {"list": frames, "generator": iter(frames), "batch": np.stack(frames), "paths": paths}
    sources |= {"directory": tmp_path, "glob": str(tmp_path / "*.bmp")}
    results = list(detector.stream(sources[form], track=True, frame_rate=10, classes="cat,person"))
    assert [result.track_ids.tolist() for result in results] == [[1], [1], [], [], [], [], [2], [2]]
    assert [(result.frame, result.time) for result in results] == [(index, index / 10) for index in range(8)]


def test_generator_may_reuse_its_buffer(detector):
    def generate_frames():
        buffer = np.zeros((32, 32, 3), np.uint8)
        for value in range(10):
            buffer[:] = value
            yield buffer

    results = list(detector.stream(generate_frames(), stride=3))
    assert [result.picture().max() for result in results] == [0, 3, 6, 9]


def test_each_video_is_a_sequence(detector, cat_video_path):
    ended_sequences = []
    sources = [cat_video_path, CAT_PATH, cat_video_path]
    results = detector.stream(sources, track=True, stride=4, classes="cat", on_sequence_end=ended_sequences.append)
    actual = [(result.sequence, result.frame, result.track_ids.tolist()) for result in results]
    assert actual == [(0, 0, [1]), (0, 4, [1]), (0, 8, [1]), (1, 0, [1]), (2, 0, [1]), (2, 4, [1]), (2, 8, [1])]
    assert ended_sequences == [0, 1, 2]


def test_errors_are_reported_in_order(detector):
    sources = [CAT_PATH, "missing.jpg", np.zeros(3), "missing.mp4", CAT_PATH]
    events = []
    for result in detector.stream(sources, on_error=lambda error: events.append(error.location)):
        events.append(result.labels[0])
    assert events == ["cat", "missing.jpg", "<ndarray>", "missing.mp4", "cat"]
    results = detector.stream(sources)
    assert next(results).labels[0] == "cat"
    with pytest.raises(LookonceError, match="missing.jpg"):
        next(results)


@pytest.mark.parametrize("arguments", [{"stride": 0}, {"stride": 1.5}, {"frame_rate": 0}, {"on_error": "skip"}])
def test_invalid_argument_raises_before_iteration(detector, arguments):
    with pytest.raises(LookonceError, match=f"`{next(iter(arguments))}`"):
        detector.stream(CAT_PATH, **arguments)


@contextmanager
def serve_live_stream(content):
    """Serve `content` to one TCP client on loopback, then keep the connection open without sending. Yield the URL."""
    stop_event = threading.Event()

    def serve_client():
        with listener.accept()[0] as connection:
            for offset in range(0, len(content), 20 * 188):
                if stop_event.wait(0.005):
                    return
                try:
                    connection.sendall(content[offset : offset + 20 * 188])
                except OSError:
                    return
            stop_event.wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_client, daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            stop_event.set()


def test_stalled_live_source_does_not_block_others(detector, cat_video_path):
    command = [require_program("ffmpeg"), "-v", "error", "-stream_loop", "200", "-i", cat_video_path]
    content = subprocess.check_output([*command, "-c", "copy", "-f", "mpegts", "-"])
    errors = []
    counts = Counter()
    with ExitStack() as stack:
        stalled_url, *urls = (stack.enter_context(serve_live_stream(data)) for data in (b"", content, content))
        sources = [cat_video_path, stalled_url, *urls]
        results = detector.stream(sources, track=True, classes="cat", on_error=errors.append)
        for result in stack.enter_context(closing(results)):
            assert result.source == str(sources[result.sequence])
            assert result.track_ids.tolist() == [1]
            counts[result.sequence] += 1
            if min(counts[0], counts[2], counts[3]) >= 10:
                break
    assert counts[0] == 10
    assert min(counts[2], counts[3]) >= 10
    assert not errors  # the stalled source has not timed out, so nothing waited for it


def test_interleaving_propagates_exception_and_closes_generators():
    closed_event = threading.Event()

    def generate_forever():
        try:
            yield from itertools.count()
        finally:
            closed_event.set()

    def generate_error():
        yield -1
        raise KeyError("failed")

    with pytest.raises(KeyError, match="failed"):
        list(interleave_in_threads([generate_forever(), generate_error()], lambda: None))
    assert closed_event.wait(30)


def test_slow_iterable_is_not_delayed_by_the_read_ahead(monkeypatch):
    detector = Detector("dense-n", size=64, threads=4)
    futures = []
    submit = ThreadPoolExecutor.submit
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *args: futures.append(submit(*args)) or futures[-1])
    results = []
    lags = []

    def capture_frames():
        for index in range(12):
            wait(futures)
            time.sleep(2 * SLOW_IMAGE_SECONDS)
            lags.append(index - len(results))
            yield np.zeros((8, 8, 3), np.uint8)

    for result in detector.stream(capture_frames()):
        results.append(result)
    assert len(results) == 12 and max(lags[3:]) <= 1
