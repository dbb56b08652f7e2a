"""The Ultralytics jobs of race.py, through its public API. They run in the peer's environment.

Each measure_* function returns milliseconds, for the same work as its namesake in lookonce_jobs.py.
"""

import functools
import shutil
import statistics
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import supervision as sv
from measurement import COUNTING_LINE, measure_duration, measure_file_latency
from ultralytics import YOLO
from worker import serve_jobs


@functools.cache
def load_detector(model: str, *usage: object) -> YOLO:
    """A YOLO object keeps the arguments and the tracker of earlier calls, so each `usage` gets its own."""
    return YOLO(model, task="detect")


def create_untrained_weights(name: str, path: str) -> None:
    """Save the network `name` with random weights. It then detects nothing."""
    YOLO(f"{name}.yaml").save(path)
    Path(path).with_suffix(".untrained").touch()


def export_model(weights: str, path: str, **export_options: object) -> None:
    shutil.move(YOLO(weights).export(**export_options), path)


def observe_input_size(model: str, source: str, **options: int) -> str:
    """Return the size of the first tensor that the network gets from `source`, as "WxH"."""
    detector = load_detector(model, *options.items())
    with closing(detector(source, stream=True, verbose=False, **options)) as results:
        next(results)
        _, images, _ = detector.predictor.batch
        height, width = detector.predictor.preprocess(images).shape[2:]
    return f"{width}x{height}"


def measure_single_image(model: str, directory: str, **options: int) -> float:
    detector = load_detector(model, *options.items())
    return measure_file_latency(lambda path: detector(path, verbose=False, **options), directory)


def measure_stream(model: str, source: str, count: bool = False, save: bool = False, **options: int) -> float:
    """supervision counts the crossings, because Ultralytics' own counter always draws and takes no batches."""
    detector = load_detector(model, count, save, *options.items())
    predict = functools.partial(detector.track, tracker="bytetrack.yaml") if count else detector
    line_zone = sv.LineZone(*(sv.Point(*point) for point in COUNTING_LINE), triggering_anchors=[sv.Position.CENTER])

    def process_source() -> None:
        for result in predict(source, stream=True, verbose=False, save=save, project=output_directory, **options):
            if count and result.boxes.is_track:
                line_zone.trigger(sv.Detections.from_ultralytics(result))

    with tempfile.TemporaryDirectory() as output_directory:
        return measure_duration(process_source)


def measure_training(model: str, data: str, size: int, batch: int) -> float:
    detector = YOLO(model)
    timestamps = []
    detector.add_callback("on_train_batch_end", lambda _: timestamps.append(time.perf_counter()))
    with tempfile.TemporaryDirectory() as output_directory:
        detector.train(data=data, imgsz=size, batch=batch, epochs=2, val=False, plots=False, project=output_directory)
    return 1000 * statistics.median(end - start for start, end in pairwise(timestamps[len(timestamps) // 2 :])) / batch


def measure_label_loading(data: str) -> float:
    """Time the first scan, without a label cache."""
    from ultralytics.data import YOLODataset

    Path(data, "labels", "train.cache").unlink(missing_ok=True)
    description = {"names": dict.fromkeys(range(20), "a"), "channels": 3}
    return measure_duration(lambda: YOLODataset(f"{data}/images/train", data=description))


if __name__ == "__main__":
    serve_jobs(globals())
