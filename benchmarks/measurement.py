"""Timing, peak memory and table output. Standard library only, because the peer's environment imports it too."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHMARKS_DIRECTORY = Path(__file__).parent.absolute()
LOOKONCE_COMMAND = [sys.executable, "-m", "lookonce"]
LATENCY_SECONDS = 0.6
MIN_CALL_COUNT = 5
COUNTING_LINE = ((0, 216), (4000, 216))  # across a frame of any size


@dataclass
class Measurement:
    milliseconds: float
    megabytes: float  # the process's peak resident memory
    stdout: str = ""


def measure_command(command: Sequence[object], **subprocess_options: Any) -> Measurement:
    """Time a command from start to exit. Exit with its error output if it fails."""
    # GNU time reads the peak memory, because getrusage() for a forked child would include this process's memory.
    timed_command = ["time", "-f", "%M", *map(str, command)]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.run(timed_command, stdout=stdout, stderr=stderr, **subprocess_options)
        milliseconds = 1000 * (time.perf_counter() - start_time)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{stderr.read()[-3000:]}")
        return Measurement(milliseconds, int(stderr.read().split()[-1]) / 1024, stdout.read())


def measure_duration(function: Callable[[], object]) -> float:
    """Return the milliseconds of one call."""
    start_time = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start_time)


def measure_latency(function: Callable[[], object]) -> float:
    """Return the median milliseconds per call, over LATENCY_SECONDS and at least MIN_CALL_COUNT calls."""
    durations: list[float] = []
    while len(durations) < MIN_CALL_COUNT or sum(durations) < 1000 * LATENCY_SECONDS:
        durations.append(measure_duration(function))
    return statistics.median(durations)


def measure_file_latency(process_file: Callable[[str], object], directory: str) -> float:
    """Like `measure_latency`, cycling over the files in `directory`."""
    paths = itertools.cycle([os.path.join(directory, name) for name in sorted(os.listdir(directory))])
    return measure_latency(lambda: process_file(next(paths)))


def print_table_row(*cells: object) -> None:
    """Print a Markdown table row, with floats to one decimal."""
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_table_header(*column_names: str) -> None:
    """Print the header of a Markdown table."""
    print()
    print_table_row(*column_names)
    print("|---" * len(column_names) + "|")
