"""The rows of race.py: for each kind of work, how to time lookonce and how to time Ultralytics."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import http_load
from inputs import CLIP_FRAME_COUNTS, BenchmarkInputs
from measurement import BENCHMARKS_DIRECTORY, LOOKONCE_COMMAND, Measurement, measure_command
from peer_models import PeerModels, PeerOptions, describe_peer
from worker import Worker

LABEL_IMAGE_COUNT = 5000
LATENCY_JOB = "measure_forward_latency"
THROUGHPUT_JOB = "measure_forward_throughput"


@dataclass
class Comparison:
    """One row. Its functions return the milliseconds for `item_count` items, or a command's Measurement."""

    measure_lookonce: Callable[[], float | Measurement]
    measure_peer: Callable[[], float | Measurement]
    peer_description: str
    input_sizes: tuple[str, str] | None = None  # the network inputs of lookonce and of the peer, as "WxH"
    item_count: int = 1
    forward_job: str | None = None  # the lookonce job that times one forward pass alone
    forward_count: int = 1  # the forward passes of one item
    needs_warmup: bool = True
    variant: str | None = None  # replaces lookonce's default runtime and precision in the description


class RaceRows:
    """Defines the rows. A row's inputs, models and servers are prepared only if it is selected.

    Ultralytics pads images of one shape to the smallest rectangle that holds them, such as 320x192 for 16:9 video.
    lookonce gets the size that the peer's network is observed to get, except in the rows on defaults.

    Args:
        default_size: The model's own input, as "WxH".
        stack: Receives the processes that are started.
    """

    def __init__(
        self, inputs: BenchmarkInputs, peer: PeerModels, model: str, default_size: str, stack: ExitStack
    ) -> None:
        worker = Worker(sys.executable, "lookonce_jobs.py", inputs.work_directory / "lookonce.log")
        self._worker = stack.enter_context(closing(worker))
        self.run_job = partial(worker.run_job, model=model)
        self._inputs = inputs
        self._peer = peer
        self._model = model
        self._default_size = default_size
        self._stack = stack
        self._server_ports: list[int] = []

    def define_rows(self) -> dict[str, Callable[[], Comparison]]:
        """Return the function that prepares each row, by the row's name."""
        photos = self._inputs.prepare_photos()
        photo = min(photos.iterdir())
        prepare_large_photos = self._inputs.prepare_large_photos
        prepare_clip = self._inputs.prepare_clip
        select_fastest = self._peer.select_fastest
        prepare_default = self._peer.prepare_default
        rows = {
            "One image": lambda: self._compare_single_image(photos, select_fastest("single")),
            "One image, both in float": lambda: self._compare_float_precision(photos),
            "One image, both on defaults": lambda: self._compare_single_image(photos, prepare_default()),
            "One image, HTTP": lambda: self._compare_servers(photos, 40, 1),
            "One image, command": lambda: self._compare_commands(photo, select_fastest("single"), 1),
            "One image, command, both on defaults": lambda: self._compare_commands(photo, prepare_default(), 1),
            "Directory": lambda: self._compare_stream(photos, select_fastest("directory"), _count_files(photos)),
            "Directory, command": lambda: self._compare_commands(
                photos, select_fastest("directory"), _count_files(photos)
            ),
            "Serving 64 clients": lambda: self._compare_servers(photos, 192, 64),
            "12-megapixel photos": lambda: self._compare_stream(
                prepare_large_photos(12), select_fastest("stream"), _count_files(prepare_large_photos(12))
            ),
            "12-megapixel photos, HTTP": lambda: self._compare_servers(prepare_large_photos(12), 16, 8),
        }
        for height in CLIP_FRAME_COUNTS:
            rows[f"{height}p, detect"] = partial(self._compare_video, height)
            rows[f"{height}p, track and count"] = partial(self._compare_video, height, count=True)
            rows[f"{height}p, track, count and save"] = partial(self._compare_video, height, count=True, save=True)
        return rows | {
            "1080p, detect, both on defaults": lambda: self._compare_stream(
                prepare_clip(1080), prepare_default(), CLIP_FRAME_COUNTS[1080]
            ),
            "1080p, track, command": lambda: self._compare_commands(
                prepare_clip(1080), select_fastest("stream"), CLIP_FRAME_COUNTS[1080], track=True
            ),
            "Loading labels": self._compare_label_loading,
            "Training": self._compare_training,
        }

    def _select_input_sizes(self, source: Path, peer_options: PeerOptions) -> tuple[str, str]:
        """Return the network inputs of lookonce and of the peer, for the first images of `source`."""
        peer_size = self._peer.run_job("observe_input_size", source=source, **peer_options)
        return peer_size if "imgsz" in peer_options else self._default_size, peer_size

    def _compare_single_image(self, directory: Path, peer_options: PeerOptions, **options: str) -> Comparison:
        input_sizes = self._select_input_sizes(directory, peer_options)
        return Comparison(
            partial(self.run_job, "measure_single_image", directory=directory, size=input_sizes[0], **options),
            partial(self._peer.run_job, "measure_single_image", directory=directory, **peer_options),
            describe_peer(peer_options),
            input_sizes,
            forward_job=LATENCY_JOB,
        )

    def _compare_float_precision(self, directory: Path) -> Comparison:
        comparison = self._compare_single_image(directory, self._peer.select_fastest("float"), precision="float32")
        comparison.forward_job = None
        comparison.variant = "float32"
        return comparison

    def _compare_stream(
        self, source: Path, peer_options: PeerOptions, item_count: int, **arguments: bool
    ) -> Comparison:
        input_sizes = self._select_input_sizes(source, peer_options)
        measure_lookonce = partial(self.run_job, "measure_stream", size=input_sizes[0], **arguments)
        measure_peer = partial(self._peer.run_job, "measure_stream", **arguments, **peer_options)
        for measure in (measure_lookonce, measure_peer):  # a shorter warm-up than `source` itself
            measure(source=self._inputs.prepare_short_clip())
        return Comparison(
            partial(measure_lookonce, source=source),
            partial(measure_peer, source=source),
            describe_peer(peer_options),
            input_sizes,
            item_count,
            THROUGHPUT_JOB,
            needs_warmup=False,
        )

    def _compare_video(self, height: int, **arguments: bool) -> Comparison:
        clip = self._inputs.prepare_clip(height)
        return self._compare_stream(clip, self._peer.select_fastest("stream"), CLIP_FRAME_COUNTS[height], **arguments)

    def _compare_label_loading(self) -> Comparison:
        data = self._inputs.prepare_large_dataset(LABEL_IMAGE_COUNT)
        return Comparison(
            partial(self._worker.run_job, "measure_label_loading", data=data),
            partial(self._peer.run_job, "measure_label_loading", data=data),
            "YOLODataset",
            item_count=LABEL_IMAGE_COUNT,
            variant="load_dataset",
        )

    def _compare_training(self) -> Comparison:
        size = self._peer.size
        arguments = {"data": self._inputs.prepare_yolo_dataset(), "size": size, "batch": 16}
        peer_options = self._peer.prepare_default()
        return Comparison(
            partial(self.run_job, "measure_training", **arguments),
            partial(self._peer.run_job, "measure_training", **arguments, **peer_options),
            describe_peer(peer_options),
            (f"{size}x{size}", f"{size}x{size}"),
            needs_warmup=False,
            variant="torch",
        )

    def _compare_commands(
        self, source: Path, peer_options: PeerOptions, image_count: int, track: bool = False
    ) -> Comparison:
        input_sizes = self._select_input_sizes(source, peer_options)
        command = [*LOOKONCE_COMMAND, "detect", source, "--model", self._model, "--size", input_sizes[0]]
        peer_command = [self._peer.python.with_name("yolo"), "detect", "track" if track else "predict"]
        peer_command += [f"{name}={value}" for name, value in {**peer_options, "source": source, "save": False}.items()]
        if track:
            command.append("--track")
            peer_command.append("tracker=bytetrack.yaml")
        measure_command(command)  # fills the cache of compiled models
        return Comparison(
            partial(measure_command, command),
            partial(measure_command, peer_command, cwd=self._inputs.work_directory),
            describe_peer(peer_options),
            input_sizes,
            forward_job=LATENCY_JOB if image_count == 1 else THROUGHPUT_JOB,
            forward_count=image_count,
            needs_warmup=False,
        )

    def _compare_servers(self, directory: Path, request_count: int, client_count: int) -> Comparison:
        peer_options = self._peer.select_fastest("single")
        input_sizes = self._select_input_sizes(directory, peer_options)
        if not self._server_ports:
            command = [*LOOKONCE_COMMAND, "serve", "--port", 0, "--model", self._model, "--size", input_sizes[0]]
            peer_script = BENCHMARKS_DIRECTORY / "peer_server.py"
            peer_command = [self._peer.python, peer_script, peer_options["model"], self._peer.size]
            for server_command in (command, peer_command):
                port, _ = self._stack.enter_context(http_load.start_server(server_command))
                self._server_ports.append(port)
        bodies = http_load.read_request_bodies(directory, include_truncated=False)

        def measure_requests(port: int) -> float:
            responses, milliseconds = http_load.send_requests(port, bodies, request_count, client_count)
            assert all(response.status == 200 for response in responses)
            return milliseconds

        lookonce_port, peer_port = self._server_ports
        return Comparison(
            partial(measure_requests, lookonce_port),
            partial(measure_requests, peer_port),
            describe_peer(peer_options),
            input_sizes,
            forward_job=LATENCY_JOB if client_count == 1 else THROUGHPUT_JOB,
        )


def _count_files(directory: Path) -> int:
    return len(list(directory.iterdir()))
