"""Measures AP against the milliseconds for one image, for lookonce's models and for trained peers, and plots it.

One scorer and one set of images are used for all. The timings are interleaved, and each point is its fastest round.
"""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from measurement import print_table_header, print_table_row
from peer_models import start_peer_worker
from peer_predictions import write_predictions
from race_table import RESULTS_PATH
from tradeoff_plot import render_plot
from worker import Worker

from lookonce import Detector, evaluate, load_dataset
from lookonce.core.files import write_file
from lookonce.core.model_registry import DEFAULT_MODEL

METRIC_TITLES = {"coco": "COCO AP", "voc07": "VOC07 mAP"}

type Point = tuple[dict[str, Any], Callable[[], float]]  # a record, and the function that times it


def prepare_lookonce_points(args: argparse.Namespace, worker: Worker, directory: Path) -> list[Point]:
    points = []
    for model, precision, size in itertools.product(args.models, args.precisions, args.sizes):
        options = {"model": model, "precision": precision, "size": size}
        evaluation = evaluate(args.data, Detector(**options), split=args.split, metric=args.metric)
        record = {
            "model": f"{Path(model).stem}, {precision}",
            "is_peer": False,
            "size": size,
            "ap": round(100 * evaluation.map, 2),
        }
        points.append((record, partial(worker.run_job, "measure_single_image", directory=directory, **options)))
    return points


def prepare_peer_points(args: argparse.Namespace, worker: Worker, directory: Path, work_directory: Path) -> list[Point]:
    points = []
    class_names = args.names.read_text(encoding="utf-8").splitlines()
    for name, size, scored_path, timed_path in args.peer_model:
        predictions_path = work_directory / f"{len(points)}.jsonl"
        write_predictions(Path(scored_path), class_names, args.data, args.split, predictions_path)
        evaluation = evaluate(args.data, predictions=predictions_path, split=args.split, metric=args.metric)
        record = {"model": name, "is_peer": True, "size": int(size), "ap": round(100 * evaluation.map, 2)}
        options = {"model": Path(timed_path).resolve(), "imgsz": int(size), "rect": False}
        points.append((record, partial(worker.run_job, "measure_single_image", directory=directory, **options)))
    return points


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a dataset whose classes every model knows")
    parser.add_argument("--split", default="val")
    parser.add_argument("--metric", default="coco", choices=METRIC_TITLES)
    parser.add_argument("--models", nargs="+", default=[DEFAULT_MODEL], help="bundled names or absolute paths")
    parser.add_argument("--sizes", nargs="+", type=int, default=[256, 320, 416])
    parser.add_argument("--precisions", nargs="+", default=["int8", "float32"])
    parser.add_argument("--peer", type=Path, required=True, help="the python of an environment made from peers.txt")
    parser.add_argument("--names", type=Path, required=True, help="the peers' class names, one per line")
    parser.add_argument(
        "--peer-model",
        nargs=4,
        action="append",
        required=True,
        metavar=("NAME", "SIZE", "SCORED", "TIMED"),
        help="the trained export that peer_predictions.py scores, and the export that Ultralytics is timed on",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--results", type=Path, default=RESULTS_PATH.with_name("tradeoff.json"))
    parser.add_argument("--plot", type=Path, required=True, metavar="FILE.svg")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    directory = Path(load_dataset(args.data).splits[args.split][0].path).parent
    with ExitStack() as stack:
        work_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        worker = stack.enter_context(
            closing(Worker(sys.executable, "lookonce_jobs.py", work_directory / "lookonce.log"))
        )
        peer_worker = stack.enter_context(closing(start_peer_worker(args.peer.absolute(), work_directory)))
        points = prepare_lookonce_points(args, worker, directory)
        points += prepare_peer_points(args, peer_worker, directory, work_directory)
        _warmup, *rounds = [[round(measure(), 3) for _, measure in points] for _ in range(args.rounds + 1)]
    records = [
        record | {"milliseconds": min(timings), "rounds": timings}
        for (record, _), timings in zip(points, zip(*rounds, strict=True), strict=True)
    ]
    write_file(args.results, json.dumps(records, indent=1) + "\n")
    write_file(args.plot, render_plot(records, METRIC_TITLES[args.metric]))
    print_table_header("Model", "Input size", METRIC_TITLES[args.metric], "ms per image")
    for record in records:
        print_table_row(record["model"], record["size"], record["ap"], record["milliseconds"])


if __name__ == "__main__":
    main()
