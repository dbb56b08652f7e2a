"""Compares lookonce with Ultralytics on the same cores and files, at the same input size.

Each round times every selected row on both sides, so drift in the machine's speed affects all rows and sides alike.
The results file is updated after each round. Rows that are not selected keep their earlier results.
"""

import argparse
import functools
import json
import os
import re
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from inputs import BenchmarkInputs, build_parser
from measurement import Measurement
from peer_models import PEER_MODEL_NAMES, PeerModels
from race_rows import Comparison, RaceRows
from race_table import RESULTS_PATH, format_table

from lookonce import Detector
from lookonce.core.files import write_file
from lookonce.core.model_registry import DEFAULT_MODEL


def measure_round(comparison: Comparison, is_peer_first: bool) -> dict[str, float]:
    """Time both sides once. Return the milliseconds per item, and for commands the peak memory."""
    sides = [("lookonce", comparison.measure_lookonce), ("peer", comparison.measure_peer)]
    record = {}
    for side, measure in reversed(sides) if is_peer_first else sides:
        measurement = measure()
        if isinstance(measurement, Measurement):
            record[f"{side}_mb"] = round(measurement.megabytes)
            measurement = measurement.milliseconds
        record[f"{side}_ms"] = round(measurement / comparison.item_count, 4)
    return record


def parse_arguments() -> argparse.Namespace:
    parser = build_parser(__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="the python of an environment made from peers.txt")
    parser.add_argument("--peer-models", nargs="+", default=PEER_MODEL_NAMES, help="the Ultralytics candidates")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="the lookonce model")
    parser.add_argument("--size", type=int, help="the longer input side of both networks (default: the model's)")
    parser.add_argument("--only", default="^(?!Training)", help="a regular expression that selects rows by name")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--minutes", type=float, default=14, help="start no round that would end later than this")
    parser.add_argument("--results", type=Path, default=RESULTS_PATH, help="the JSON file to update")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a command must not compile its imports on every run
    deadline = time.monotonic() + 60 * args.minutes
    model = str(Path(args.model).resolve()) if Path(args.model).exists() else args.model
    detector = Detector(model)
    default_size = "{}x{}".format(*detector.input_size)
    size = args.size or max(detector.input_size)
    default_variant = f"{detector.runtime.precision}_{detector.runtime.name}"
    inputs = BenchmarkInputs.from_args(args)
    results: dict[str, Any] = json.loads(args.results.read_text()) if args.results.exists() else {}
    with ExitStack() as stack:
        peer = stack.enter_context(closing(PeerModels(inputs, args.peer.absolute(), args.peer_models, size)))
        race = RaceRows(inputs, peer, model, default_size, stack)
        rows = race.define_rows()
        comparisons = {name: prepare() for name, prepare in rows.items() if re.search(args.only, name)}
        if not comparisons:
            sys.exit(f"--only matches none of these rows: {'; '.join(rows)}")
        for name, comparison in comparisons.items():
            description = f"{Path(model).name}-{comparison.variant or default_variant}"
            results[name] = {
                "lookonce": description,
                "peer": comparison.peer_description,
                "input_sizes": comparison.input_sizes,
                "rounds": [],
            }
            if comparison.needs_warmup:
                measure_round(comparison, is_peer_first=False)
        for round_index in range(args.rounds):
            start_time = time.monotonic()
            measure_forward = functools.cache(race.run_job)
            for name, comparison in comparisons.items():
                record = measure_round(comparison, is_peer_first=round_index % 2 == 1)
                if comparison.forward_job:
                    milliseconds = measure_forward(comparison.forward_job, size=comparison.input_sizes[0])
                    record["forward_ms"] = round(milliseconds * comparison.forward_count, 4)
                results[name]["rounds"].append(record)
            results = {name: results[name] for name in rows if name in results}
            write_file(args.results, json.dumps(results, indent=1) + "\n")
            round_seconds = time.monotonic() - start_time
            print(f"round {round_index + 1} took {round_seconds:.0f} s", file=sys.stderr)
            if time.monotonic() + round_seconds > deadline:
                break
    print(format_table(results))


if __name__ == "__main__":
    main()
