"""The commands `lookonce train` and `lookonce pretrain`."""

import argparse
from typing import TYPE_CHECKING, Any

from lookonce.cli import common
from lookonce.core.errors import require_extra

if TYPE_CHECKING:
    from lookonce.training.api import TrainingResult
    from lookonce.training.summary import TrainingSummary

RUN_OPTIONS = (
    "model",
    "epochs",
    "images",
    "minutes",
    "early_stop",
    "resume",
    "size",
    "batch",
    "rate",
    "seed",
    "device",
    "batch_norm",
    "flip",
)
DETECTION_OPTIONS = ("val", "split", "preset", "backbone", "teacher", "keep_classes", "compile")


def register_commands(subparsers: common.Subparsers) -> None:
    """Add `train` and `pretrain`."""
    parser = common.add_command(subparsers, "train", run_train, "train a detector on labeled images")
    add_argument = parser.add_argument
    add_argument("data", nargs="+", metavar="DATA", help="a dataset's directory or main file")
    _add_run_options(parser)
    add_argument("--model", metavar="M", help="a trained model to start from, or an architecture's name")
    add_argument("--val", metavar="DATA", help="the validation data (default: the val split, else a held-out part)")
    add_argument("--split", metavar="S", help="the split to train on (default: train, else trainval)")
    add_argument("--preset", metavar="P", help="a recipe: long, scratch (from random weights) or paper (YOLOv1)")
    add_argument("--backbone", metavar="DIR", help="take the first layers from `lookonce pretrain` or another model")
    add_argument(
        "--keep-classes",
        action=argparse.BooleanOptionalAction,
        help="keep every class of --model unchanged, and add the data's (default: if a known class has no box)",
    )
    add_argument("--teacher", metavar="MODEL", help="also learn from the output of this larger dense model")
    add_argument(
        "--compile", action=argparse.BooleanOptionalAction, help="use torch.compile (default: in long scratch runs)"
    )

    parser = common.add_command(subparsers, "pretrain", run_pretrain, "train YOLOv1's first layers as a classifier")
    parser.add_argument("data", nargs="+", metavar="DIR", help="holds one directory of images for each class")
    _add_run_options(parser)
    parser.add_argument("--model", metavar="M", help="yolov1 (the default) or fast-yolo")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_length_argument = parser.add_mutually_exclusive_group().add_argument
    add_argument("--out", required=True, metavar="DIR", help="a new directory for the run")
    add_length_argument("--epochs", type=int, metavar="N", help="passes over the data (default: from its size)")
    add_length_argument("--images", type=int, metavar="N", help="the number of images to train on, in all processes")
    add_length_argument("--minutes", type=float, metavar="N", help="the duration of the run, over all restarts")
    add_argument("--early-stop", type=int, metavar="N", help="stop after N epochs without a better validation score")
    add_argument("--resume", action="store_true", help="continue the run in --out")
    add_argument("--size", type=int, metavar="N", help="the network's input size")
    add_argument("--batch", type=int, metavar="N", help="images in a step, in each process")
    add_argument("--rate", type=float, metavar="R", help="the peak learning rate")
    add_argument("--seed", type=int, metavar="N", help="the random seed (default 0)")
    add_argument("--device", metavar="D", help="cpu, cuda, cuda:1 or mps (default: the fastest)")
    add_argument("--batch-norm", action="store_const", const=True, help="add batch norm to the paper's convolutions")
    add_argument("--no-flip", dest="flip", action="store_const", const=False, help="never flip images horizontally")


def run_train(args: argparse.Namespace) -> int:
    """Run `lookonce train`, and return its exit code."""
    require_extra("train", "training")
    from lookonce.training.api import train

    options: dict[str, Any] = common.get_given_options(args, *RUN_OPTIONS, *DETECTION_OPTIONS)
    result = train(args.data, args.out, started=args.start_time, **options)
    return _print_result(result, ("map50", "map"), f"lookonce detect IMAGE --model {args.out}")


def run_pretrain(args: argparse.Namespace) -> int:
    """Run `lookonce pretrain`, and return its exit code."""
    require_extra("train", "pretraining")
    from lookonce.training.api import pretrain

    result = pretrain(args.data, args.out, started=args.start_time, **common.get_given_options(args, *RUN_OPTIONS))
    next_command = f"lookonce train DATA --out DIR --model {args.model or 'yolov1'} --backbone {args.out}"
    return _print_result(result, ("accuracy",), next_command)


def _print_result(result: TrainingResult, metric_names: tuple[str, ...], next_command: str) -> int:
    if result.wrote_files:
        best_row = result.best
        metrics = ", ".join(f"{name} {best_row[name]:.3f}" for name in metric_names)
        common.print_line(
            f"{result.folder}: the best model, from epoch {best_row['epoch']:.0f}, has validation {metrics}"
        )
        if result.summary:
            _print_summary(result.summary)
        common.print_line(f"Next: {next_command}")
    if result.skipped:
        common.print_error(f"{result.skipped} inputs could not be read, and were skipped")
        return common.EXIT_FAILURE
    return common.EXIT_SUCCESS


def _print_summary(summary: TrainingSummary) -> None:
    from lookonce.inference.postprocessing import DEFAULT_SCORE

    common.print_line(
        f"On {summary.validation_image_count} validation images; precision and recall at score {DEFAULT_SCORE}:"
    )
    rows = [
        (row.name, row.object_count, *(f"{value:.3f}" for value in (row.ap50, row.ap, row.precision, row.recall)))
        for row in summary.classes
    ]
    if rows:  # a best model from version 0.1.0 has none
        common.print_table([("class", "objects", "AP50", "AP", "precision", "recall"), *rows])
    if summary.label_model:
        common.print_line(f"These scores are agreement with model labels from {summary.label_model}, not accuracy.")
    common.print_line(f"Verdict: {summary.verdict}: {summary.explanation}")
