"""lookonce label"""

import argparse
import shlex

from lookonce.cli import common
from lookonce.datasets.formats.registry import WRITABLE_FORMATS

LABEL_OPTIONS = ("format", "score", "stride", "model", "size", "precision", "device", "threads")


def register_commands(subparsers: common.Subparsers) -> None:
    parser = common.add_command(subparsers, "label", run_label, "label images and videos from class names alone")
    add_argument = parser.add_argument
    add_argument("sources", nargs="+", metavar="SOURCE", help="an image, a video file, a directory or a glob")
    add_argument(
        "--classes",
        required=True,
        action="append",
        metavar="a,b",
        help="the class names; name=description sets a prompt",
    )
    add_argument("--out", required=True, metavar="DIR", help="the dataset's directory, new or empty")
    add_argument("--format", choices=WRITABLE_FORMATS, help="the dataset's format (default yolo)")
    add_argument("--score", type=float, metavar="S", help="the score threshold (default: selected for each class)")
    add_argument("--stride", type=int, metavar="N", help="consider every Nth video frame (default: two per second)")
    add_argument("--model", metavar="M", help="a Hugging Face name or a directory (default google/owlvit-base-patch32)")
    add_argument("--size", type=int, metavar="N", help="the input's side in pixels (default 640 for the default model)")
    add_argument("--precision", choices=("auto", "float32", "int8"), help="auto selects int8 on x86 CPUs")
    add_argument("--device", metavar="D", help="cpu, cuda, cuda:1 or mps (default: the fastest)")
    add_argument("--threads", type=int, metavar="N", help="CPU threads (default: the available CPUs)")


def run_label(args: argparse.Namespace) -> int:
    from lookonce.labeling.api import label

    options = common.get_given_options(args, *LABEL_OPTIONS)
    result = label(args.sources, ",".join(args.classes), args.out, on_error=common.print_error, **options)
    rows = [(name, box_count, f"{result.thresholds[name]:.3f}") for name, box_count in result.box_counts.items()]
    common.print_table([("class", "boxes", "threshold"), *rows])
    common.print_line(f"{result.directory}: {result.image_count} model-labelled images")
    common.print_line(
        f"review them in {result.review_path}, then run: lookonce train {shlex.quote(args.out)} --out run"
    )
    return common.EXIT_FAILURE if result.errors else common.EXIT_SUCCESS
