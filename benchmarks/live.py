"""Measures the latency of a live source: from when a frame is sent to when its detections are ready."""

import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from inputs import BenchmarkInputs, build_parser, run_ffmpeg
from measurement import print_table_header, print_table_row

from lookonce import Detector
from lookonce.media.video.source import VideoSource

WARM_UP_SECONDS = 2  # excluded from the statistics
FLV_OPTIONS = {"flush_packets": "1", "flvflags": "no_duration_filesize"}
CASES = [("30 frames a second", 30, {}), ("60 frames a second, with tiles", 60, {"tile": 640})]


def prepare_camera_clip(inputs: BenchmarkInputs) -> Path:
    """The 1080p clip, four times over and without B-frames, as cameras encode."""
    if not (path := inputs.work_directory / "live.mp4").exists():
        encoder_options = ["-preset", "veryfast", "-bf", 0, "-b:v", "8M"]
        run_ffmpeg("-stream_loop", 3, "-i", inputs.prepare_clip(1080), *encoder_options, path)
    return path


def send_clip(listener: socket.socket, clip_path: Path, frame_rate: int, send_times: list[float]) -> None:
    """Serve the clip to one HTTP client in real time, and append the time of each frame to `send_times`."""
    connection, _ = listener.accept()
    connection.recv(4096)
    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
    with (
        connection,
        connection.makefile("wb", 0) as socket_file,
        av.open(clip_path) as source,
        suppress(OSError),
        av.open(socket_file, "w", format="flv", options=FLV_OPTIONS) as target,
    ):
        stream = target.add_stream_from_template(source.streams.video[0])
        start_time = time.perf_counter()
        for index, packet in enumerate(packet for packet in source.demux(video=0) if packet.size):
            time.sleep(max(start_time + index / frame_rate - time.perf_counter(), 0))
            packet.stream = stream
            packet.pts = packet.dts = round(index / frame_rate / packet.time_base)
            send_times.append(time.perf_counter())
            target.mux(packet)


def measure_latencies(detector: Detector, clip_path: Path, frame_rate: int) -> tuple[list[float], int]:
    """Return the milliseconds of each processed frame and the number of frames sent, both after the warm-up."""
    send_times: list[float] = []
    first_index = WARM_UP_SECONDS * frame_rate
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_clip, args=(listener, clip_path, frame_rate, send_times), daemon=True).start()
        source = VideoSource(f"http://127.0.0.1:{listener.getsockname()[1]}/", "url", reconnect_timeout=0)
        latencies = [
            1000 * (time.perf_counter() - send_times[result.frame])
            for result in detector.stream(source, on_error=lambda error: None)  # the sender ends by disconnecting
            if result.frame >= first_index
        ]
    return latencies, len(send_times) - first_index


def main() -> None:
    clip_path = prepare_camera_clip(BenchmarkInputs.from_args(build_parser(__doc__).parse_args()))
    print_table_header("1080p source", "Frames processed", "Median ms", "99th percentile ms")
    for name, frame_rate, options in CASES:
        detector = Detector(**options)
        detector(np.zeros((1080, 1920, 3), np.uint8))  # compiles the network
        latencies, sent_count = measure_latencies(detector, clip_path, frame_rate)
        print_table_row(name, f"{len(latencies)} of {sent_count}", *np.percentile(latencies, [50, 99]).tolist())


if __name__ == "__main__":
    main()
