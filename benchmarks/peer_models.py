"""Exports the Ultralytics models of race.py on demand, and selects the fastest for each kind of job."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from inputs import BenchmarkInputs
from worker import Worker

PEER_MODEL_NAMES = ("yolo26n", "yolo11n")
BATCH_SIZE = 8
# By file name suffix. Ultralytics selects the runtime from the ending "_openvino_model".
EXPORT_OPTIONS: dict[str, dict[str, Any]] = {
    ".onnx": {"format": "onnx"},
    "-float_openvino_model": {"format": "openvino"},
    "-int8_openvino_model": {"format": "openvino", "int8": True},
    "-float-batched_openvino_model": {"format": "openvino", "dynamic": True, "batch": BATCH_SIZE},
    "-int8-batched_openvino_model": {"format": "openvino", "dynamic": True, "batch": BATCH_SIZE, "int8": True},
}
FINALIST_COUNT = 3

type PeerOptions = dict[str, Any]  # Ultralytics' arguments: model, and optionally imgsz, rect and batch


def start_peer_worker(python: Path, work_directory: Path) -> Worker:
    """Start peer_jobs.py. Every Ultralytics process from now on is offline, with its settings in `work_directory`."""
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(work_directory)}
    return Worker(python, "peer_jobs.py", work_directory / "peer.log")


class PeerModels:
    """The peer's models at one input size. NAME.pt in the work directory is used if present; else it is untrained."""

    def __init__(self, inputs: BenchmarkInputs, python: Path, names: Sequence[str], size: int) -> None:
        self.python = python
        self._worker = start_peer_worker(python, inputs.work_directory)
        self.run_job = self._worker.run_job
        self.close = self._worker.close
        self._inputs = inputs
        self._names = names
        self.size = size
        self._fastest_options: dict[str, PeerOptions] = {}

    def prepare_default(self) -> PeerOptions:
        """Return the first model on Ultralytics' defaults: PyTorch, at 640 pixels."""
        return {"model": self._prepare_weights(self._names[0])}

    def select_fastest(self, mode: str) -> PeerOptions:
        """Return the fastest model and runtime for one kind of work.

        Args:
            mode: "float" is single images in float32. In any precision: "single" images; a "directory" of mixed
                shapes, padded to squares; or a "stream" of one shape, padded to a rectangle where the export allows.
        """
        if mode == "directory":
            return self.select_fastest("stream") | {"rect": False}
        if mode not in self._fastest_options:
            photos = self._inputs.prepare_photos()
            measure = partial(self.run_job, "measure_single_image", directory=photos)
            if mode == "float":
                candidates = self.export_models(".pt", ".onnx", "-float_openvino_model")
            elif mode == "single":
                candidates = [self.select_fastest("float"), *self.export_models("-int8_openvino_model")]
            else:
                batched = self.export_models("-float-batched_openvino_model", "-int8-batched_openvino_model")
                batched = [options | {"batch": BATCH_SIZE, "rect": True} for options in batched]
                candidates = [self.select_fastest("single"), *batched]
                measure = partial(self.run_job, "measure_stream", source=self._inputs.prepare_short_clip())
            self._fastest_options[mode] = _select_fastest_candidate(candidates, measure)
        return self._fastest_options[mode]

    def export_models(self, *suffixes: str) -> list[PeerOptions]:
        """Return each model in each format, which is ".pt" or a key of EXPORT_OPTIONS. Exports are cached."""
        candidates = []
        for suffix in suffixes:
            for name in self._names:
                weights = self._prepare_weights(name)
                path = weights if suffix == ".pt" else weights.with_name(f"{name}-{self.size}{suffix}")
                if not path.exists():
                    calibration = {"data": self._inputs.prepare_yolo_dataset()} if "int8" in suffix else {}
                    options = EXPORT_OPTIONS[suffix] | calibration
                    self.run_job("export_model", weights=weights, path=path, imgsz=self.size, **options)
                candidates.append({"model": path, "imgsz": self.size, "rect": False})
        return candidates

    def _prepare_weights(self, name: str) -> Path:
        if not (path := self._inputs.work_directory / f"{name}.pt").exists():
            self.run_job("create_untrained_weights", name=name, path=path)
        return path


def describe_peer(options: PeerOptions) -> str:
    """Return the model's file name, which states its size and format, and whether its weights are untrained."""
    path = options["model"]
    is_untrained = path.with_name(f"{path.stem.partition('-')[0]}.untrained").exists()
    return path.name.removesuffix("_model") + (", untrained" if is_untrained else "")


def _select_fastest_candidate(candidates: list[PeerOptions], measure: Callable[..., float]) -> PeerOptions:
    """Time each candidate twice, since the first call includes loading, and the fastest few a third time."""
    timings = [(min(measure(**options), measure(**options)), options) for options in candidates]
    timings.sort(key=lambda timing: timing[0])
    timings[:FINALIST_COUNT] = [
        (min(milliseconds, measure(**options)), options) for milliseconds, options in timings[:FINALIST_COUNT]
    ]
    for milliseconds, options in timings:
        print(f"peer candidate {describe_peer(options)}: {milliseconds:.1f} ms", file=sys.stderr)
    return min(timings, key=lambda timing: timing[0])[1]
