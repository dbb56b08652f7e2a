"""lookonce detect"""

import argparse
from typing import TYPE_CHECKING

from lookonce.cli import common
from lookonce.cli.messages import format_error
from lookonce.core.errors import LookonceError

if TYPE_CHECKING:
    from lookonce.analytics.counter import RegionCounter

type Region = tuple[str, list[tuple[float, float]]]

OUTPUT_OPTIONS = ("json", "csv", "events", "save", "labels", "save_crops", "blur", "show")


def register_commands(subparsers: common.Subparsers) -> None:
    summary = "detect objects in images, videos, streams and cameras"
    parser = common.add_command(subparsers, "detect", run_detect, summary)
    add_argument = parser.add_argument
    add_argument("sources", nargs="+", metavar="SOURCE", help="a file, directory, glob, stream URL or camera number")
    common.add_threshold_options(parser)
    add_argument("--classes", metavar="a,b", help="report only these classes")
    add_argument("--agnostic", action="store_true", help="suppress overlapping boxes of different classes too")

    add_argument = parser.add_argument_group("video").add_argument
    add_argument("--track", action="store_true", help="track objects across frames, and count them")
    add_argument(
        "--line",
        dest="lines",
        type=parse_line,
        action="append",
        default=[],
        metavar="NAME=x0,y0,x1,y1",
        help="count the objects that cross this line, in pixels; repeatable",
    )
    add_argument(
        "--zone",
        dest="zones",
        type=parse_zone,
        action="append",
        default=[],
        metavar="NAME=x,y,x,y,x,y...",
        help="count the objects in this polygon, in pixels, and their dwell time; repeatable",
    )
    add_argument("--stride", type=int, metavar="N", help="process only every Nth frame")
    add_argument("--motion-gate", action="store_true", help="repeat the previous detections while nothing moves")
    add_argument(
        "--reconnect",
        dest="reconnect_timeout",
        type=float,
        metavar="SECONDS",
        help="how long to retry a disconnected stream (default 30)",
    )

    add_argument = parser.add_argument_group("outputs", "A FILE of - is standard output.").add_argument
    add_argument("--json", metavar="FILE", help="write one line of JSON for each image or frame")
    add_argument("--csv", metavar="FILE", help="write one row for each detection")
    add_argument("--events", metavar="FILE", help="write one CSV row for each line crossing, zone entry and exit")
    add_argument("--save", metavar="DIR", help="write the images and videos with their boxes drawn")
    add_argument(
        "--labels", choices=("yolo", "voc", "coco"), help="make --save write a dataset instead, for pre-labeling"
    )
    add_argument("--save-crops", metavar="DIR", help="write each detection as an image, in a directory for its class")
    add_argument("--blur", metavar="a,b", help="blur these classes in saved and displayed images")
    add_argument("--show", action="store_true", help="show the results in a window")
    common.add_model_options(parser)


def parse_line(text: str) -> Region:
    """Parse NAME=x0,y0,x1,y1."""
    name, points = _parse_region(text)
    if not name or len(points) != 2:
        raise argparse.ArgumentTypeError(f"expected NAME=x0,y0,x1,y1, got {text!r}")
    return name, points


def parse_zone(text: str) -> Region:
    """Parse NAME=x,y,x,y,x,y..."""
    name, points = _parse_region(text)
    if not name or len(points) < 3:
        raise argparse.ArgumentTypeError(f"expected NAME=x,y,x,y,x,y with three or more points, got {text!r}")
    return name, points


def _parse_region(text: str) -> Region:
    """Return the name and the points. There are no points if the coordinates are not pairs of numbers."""
    name, _, coordinates = text.rpartition("=")
    try:
        values = [float(value) for value in coordinates.split(",")]
        return name, list(zip(values[::2], values[1::2], strict=True))
    except ValueError:
        return name, []


def _create_counters(args: argparse.Namespace) -> list[RegionCounter]:
    if not (args.lines or args.zones):
        return []
    from lookonce.analytics.line_counter import LineCounter
    from lookonce.analytics.zone_counter import ZoneCounter

    lines = [LineCounter(start, end, name) for name, (start, end) in args.lines]
    return [*lines, *(ZoneCounter(points, name) for name, points in args.zones)]


def run_detect(args: argparse.Namespace) -> int:
    from lookonce.sinks.api import process_sources
    from lookonce.sinks.config import OutputConfig

    exit_code = common.EXIT_SUCCESS

    def report_error(error: LookonceError) -> None:
        nonlocal exit_code
        exit_code = common.EXIT_FAILURE
        common.print_error(format_error(error, args.parser))

    outputs = common.get_given_options(args, *OUTPUT_OPTIONS)
    config = OutputConfig(**outputs, counters=_create_counters(args), summary=True)
    detector = common.create_detector(args, **common.get_given_options(args, "score", "iou", "classes", "agnostic"))
    options = common.get_given_options(args, "track", "stride", "motion_gate", "reconnect_timeout")
    process_sources(detector, args.sources, config, **options, on_error=report_error)
    return exit_code
