"""Soak tests: memory must not grow with the input count, and a server under load must give correct responses."""

import sys
import tempfile

import http_load
import numpy as np
from inputs import BenchmarkInputs, build_parser, run_ffmpeg
from measurement import LOOKONCE_COMMAND, measure_command, print_table_header, print_table_row

SIZE_FLAGS = ("--size", 96)  # memory growth does not depend on the input size, and a small one saves minutes
LOOP_FRAME_COUNT = 250
REQUESTS_PER_ROUND = 2_500


def measure_peak_memory(inputs: BenchmarkInputs) -> None:
    print_table_header("Work", "Count", "Peak MB")
    for image_count in (10_000, 50_000):
        image_directory = inputs.prepare_large_dataset(image_count) / "images/train"
        command = [*LOOKONCE_COMMAND, "detect", image_directory, *SIZE_FLAGS, "--json", "/dev/null"]
        print_table_row("detect, images", image_count, measure_command(command).megabytes)
    short_clip = inputs.work_directory / "loop.mp4"
    long_clip = inputs.work_directory / "long.mp4"
    run_ffmpeg("-i", inputs.clip_path, "-vf", "scale=320:-2", "-frames:v", LOOP_FRAME_COUNT, "-an", short_clip)
    for frame_count in (10_000, 100_000):
        run_ffmpeg("-stream_loop", frame_count // LOOP_FRAME_COUNT - 1, "-i", short_clip, "-c", "copy", long_clip)
        with tempfile.TemporaryDirectory() as output_directory:
            command = [*LOOKONCE_COMMAND, "detect", long_clip, *SIZE_FLAGS, "--track", "--save", output_directory]
            print_table_row("detect, track and save, frames", frame_count, measure_command(command).megabytes)
    for image_count in (10_000, 100_000):
        data = inputs.prepare_large_dataset(image_count)
        with tempfile.TemporaryDirectory() as output_directory:  # 0.9 minutes is enough to fill the image cache
            command = [*LOOKONCE_COMMAND, "train", data, "--minutes", 0.9, "--out", output_directory]
            print_table_row("train, images", image_count, measure_command(command).megabytes)


def check_server_under_load(inputs: BenchmarkInputs) -> None:
    bodies = http_load.read_request_bodies(inputs.prepare_photos(), include_truncated=True)
    with http_load.start_server([*LOOKONCE_COMMAND, "serve", "--port", 0]) as (port, process):
        expected, _ = http_load.send_requests(port, bodies, len(bodies), client_count=1)
        assert [response.status for response in expected] == [200, 200, 200, 200, 400] * (len(bodies) // 5)
        print_table_header("Requests", "Per second", "Median ms", "99th percentile ms", "Wrong responses", "MB")
        for round_number in range(1, 5):
            responses, milliseconds = http_load.send_requests(port, bodies, REQUESTS_PER_ROUND, client_count=64)
            mismatch_count = sum(response.content != expected[response.body_index].content for response in responses)
            latencies = np.percentile([response.milliseconds for response in responses], [50, 99]).tolist()
            megabytes = process.memory_info().rss / 2**20
            request_count = round_number * REQUESTS_PER_ROUND
            print_table_row(request_count, round(1000 / milliseconds), *latencies, mismatch_count, megabytes)
            if mismatch_count:
                sys.exit(f"{mismatch_count} responses under load differ from those to sequential requests")


def main() -> None:
    inputs = BenchmarkInputs.from_args(build_parser(__doc__).parse_args())
    check_server_under_load(inputs)
    measure_peak_memory(inputs)


if __name__ == "__main__":
    main()
