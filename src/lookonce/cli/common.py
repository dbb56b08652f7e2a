"""Options and output functions that several commands share.

An option defaults to None, and is passed to the library only if given, so each default value is defined once.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from lookonce.core.files import write_file
from lookonce.core.progress import clear_progress
from lookonce.core.text import escape_control_characters

if TYPE_CHECKING:
    from lookonce.inference.detector import Detector

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130

MAX_PRINTED_LOCATIONS = 20  # for each dataset problem
MODEL_OPTIONS = ("model", "size", "tile", "runtime", "precision", "device", "threads")


def add_command(
    subparsers: Subparsers, name: str, handler: Callable[[argparse.Namespace], int], summary: str
) -> argparse.ArgumentParser:
    """Register the command `name`, and return its parser. `handler` runs the command and returns its exit code."""
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = subparsers.add_parser(name, help=summary, description=description, suggest_on_error=True)
    parser.set_defaults(handler=handler, parser=parser)
    return parser


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options in MODEL_OPTIONS, which `create_detector` reads."""
    add_argument = parser.add_argument_group("model").add_argument
    add_argument("--model", metavar="M", help="a bundled model's name, a model file or a training run's directory")
    add_argument("--size", metavar="N|WxH", help="the network's input size; larger detects smaller objects")
    add_argument("--tile", type=int, metavar="N", help="also detect in overlapping tiles of N pixels, for large images")
    add_argument("--runtime", choices=("auto", "onnx", "openvino", "torch"), help="auto selects the fastest")
    add_argument("--precision", choices=("auto", "float32", "bfloat16", "int8"), help="auto selects the fastest")
    add_argument("--device", metavar="D", help="cpu, cuda, cuda:1, mps or coreml; gpu or npu with OpenVINO")
    add_argument("--threads", type=int, metavar="N", help="CPU threads for inference (default: the available CPUs)")


def add_threshold_options(parser: argparse.ArgumentParser) -> None:
    """Add --score and --iou."""
    parser.add_argument("--score", type=float, help="the minimum score of a reported detection (default 0.25)")
    parser.add_argument("--iou", type=float, help="the IoU threshold of non-maximum suppression (default 0.5)")


def add_result_options(parser: argparse.ArgumentParser) -> None:
    """Add --json and --report."""
    parser.add_argument("--json", metavar="FILE|-", help="write the result as JSON; - is standard output")
    parser.add_argument("--report", metavar="FILE.html", help="write an HTML report with plots and images")


def get_given_options(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the options among `names` that the user gave, as keyword arguments for the library."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def create_detector(args: argparse.Namespace, **detector_keywords: Any) -> Detector:
    """Create a Detector from the options of `add_model_options`, and any further keyword arguments."""
    from lookonce.inference.detector import Detector

    return Detector(**get_given_options(args, *MODEL_OPTIONS), **detector_keywords)


def write_json(record: object, destination: str) -> None:
    """Write `record` as indented JSON to the file `destination`, or as one line to standard output if it is "-"."""
    if destination == "-":
        print(json.dumps(record))
    else:
        write_file(destination, json.dumps(record, indent=2) + "\n")


def print_line(line: str) -> None:
    """Print `line` to standard output, with control characters escaped."""
    print(escape_control_characters(line))


def print_error(error: object) -> None:
    """Print an exception or a message to standard error, with control characters escaped."""
    clear_progress()
    print(f"error: {escape_control_characters(str(error))}", file=sys.stderr)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows of equal length, with the first column left-aligned and the others right-aligned."""
    text_rows = [[escape_control_characters(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    for first_cell, *other_cells in text_rows:
        print("  ".join([first_cell.ljust(widths[0]), *map(str.rjust, other_cells, widths[1:], strict=True)]))


def print_problems(problems: Iterable[Any]) -> int:
    """Print a dataset's problems to standard error. Return EXIT_FAILURE if any is an error, else EXIT_SUCCESS."""
    exit_code = EXIT_SUCCESS
    for problem in problems:
        print(f"{problem.severity}: {escape_control_characters(str(problem))}", file=sys.stderr)
        if problem.severity == "error":
            exit_code = EXIT_FAILURE
            for location in problem.locations[1:MAX_PRINTED_LOCATIONS]:
                print(f"  also {escape_control_characters(location)}", file=sys.stderr)
            if len(problem.locations) > MAX_PRINTED_LOCATIONS:
                print(f"  and {len(problem.locations) - MAX_PRINTED_LOCATIONS} more", file=sys.stderr)
    return exit_code
