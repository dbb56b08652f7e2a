"""lookonce bench"""

import argparse

from lookonce.cli import common


def register_commands(subparsers: common.Subparsers) -> None:
    parser = common.add_command(subparsers, "bench", run_bench, "measure the detector's speed on this machine")
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="images or a video (default: a bundled image)")
    common.add_model_options(parser)


def run_bench(args: argparse.Namespace) -> int:
    from lookonce.inference.benchmark import measure_workloads

    detector = common.create_detector(args)
    milliseconds_by_workload = measure_workloads(detector, args.source)
    runtime = detector.runtime
    width, height = detector.input_size
    common.print_line(
        f"{detector.model} at {width}x{height} pixels; {runtime.name} on {runtime.device}, {runtime.precision}; "
        f"threads: {detector.thread_count}"
    )
    rows = [
        (workload, f"{milliseconds:.2f}", f"{1000 / milliseconds:.0f}")
        for workload, milliseconds in milliseconds_by_workload.items()
    ]
    common.print_table([("workload", "ms per image", "images per second"), *rows])
    return common.EXIT_SUCCESS
