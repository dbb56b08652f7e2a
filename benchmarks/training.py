"""Measures training throughput in images per second, including decoding, augmentation, the loss and the optimizer."""

import argparse
import statistics
import tempfile
import time
from contextlib import suppress
from itertools import pairwise

from measurement import print_table_header, print_table_row

from lookonce import train
from lookonce.training.recipe import select_recipe
from lookonce.training.trainer import StepEvent

WARMUP_STEP_COUNT = 3
# Each is (model, preset). "scratch" trains every layer, and fine-tuning freezes the stem.
CONFIGURATIONS = (("dense2-n", "scratch"), ("dense-n", "scratch"), ("dense-n", None))


class MeasurementComplete(Exception):
    """Ends a run before its validation and export."""


def measure_throughput(args: argparse.Namespace, model: str, preset: str | None) -> float:
    """Return the images per second of the median step at `args.size` pixels."""
    timestamps = []

    def record_step(event: StepEvent) -> None:
        if event.batch.pixels.shape[1] != args.size:
            raise SystemExit(f"the run's first input size is {event.batch.pixels.shape[1]}, not {args.size}")
        timestamps.append(time.perf_counter())
        if event.step >= WARMUP_STEP_COUNT + args.steps:
            raise MeasurementComplete

    initial_fraction = select_recipe(model, preset, args.device).size_schedule[0][1]
    with tempfile.TemporaryDirectory() as output_directory, suppress(MeasurementComplete):
        train(
            args.data,
            output_directory,
            model=model,
            preset=preset,
            size=round(args.size / initial_fraction / 32) * 32,
            batch=args.batch,
            images=10**9,
            keep_classes=False,
            compile=args.compile,
            device=args.device,
            on_step=record_step,
        )
    return args.batch / statistics.median(end - start for start, end in pairwise(timestamps[WARMUP_STEP_COUNT - 1 :]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a dataset; images are cached after their first use, so give 600 or more")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=48)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda", "mps"))
    parser.add_argument("--compile", action="store_true", help="measure only dense2-n, with torch.compile")
    args = parser.parse_args()
    print_table_header("Model", "Recipe", "Images/s")
    for model, preset in CONFIGURATIONS[:1] if args.compile else CONFIGURATIONS:
        print_table_row(model, preset or "fine-tuning", f"{measure_throughput(args, model, preset):.1f}")


if __name__ == "__main__":
    main()
