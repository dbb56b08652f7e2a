"""The entry point: parses the arguments, runs a command, and converts exceptions to a message and an exit code."""

import argparse
import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Sequence

from lookonce import __version__
from lookonce.cli import bench, data, detect, evaluate, explain, label, models, serve, train
from lookonce.cli.common import EXIT_FAILURE, EXIT_INTERRUPTED, EXIT_SUCCESS, EXIT_USAGE_ERROR, print_error
from lookonce.cli.messages import LogHandler, format_error
from lookonce.core.errors import LookonceError, UsageError, format_error_message

COMMAND_MODULES = (detect, label, train, evaluate, data, models, explain, serve, bench)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands."""
    parser = argparse.ArgumentParser(
        prog="lookonce",
        description="Detect objects in images and video. Example: lookonce detect photo.jpg --save out",
        epilog="Exit codes: 0, success. 1, some inputs failed and the others were processed. 2, usage error.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=f"lookonce {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in COMMAND_MODULES:
        module.register_commands(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: sys.argv[1:]), and return its exit code."""
    args = build_parser().parse_args(argv, argparse.Namespace(start_time=time.monotonic()))
    log_handler = LogHandler(args.parser)
    logger = logging.getLogger("lookonce")
    logger.addHandler(log_handler)
    is_main_process = os.environ.get("RANK", "0") == "0"
    logger.setLevel(logging.INFO if is_main_process else logging.WARNING)
    try:
        exit_code = args.handler(args)
        sys.stdout.flush()
        return exit_code
    except LookonceError as error:
        print_error(format_error(error, args.parser))
        return EXIT_USAGE_ERROR if isinstance(error, UsageError) else EXIT_FAILURE
    except BrokenPipeError:  # as in `lookonce detect ... | head`; the redirection silences the flush at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    except OSError as error:
        message = format_error_message(error)
        print_error(f"{error.filename}: {message}" if error.filename else message)
        return EXIT_FAILURE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    finally:
        logger.removeHandler(log_handler)


def run_cli() -> None:
    """Apply the process-wide settings, run `main` and exit. This is the `lookonce` console script."""
    # These signals raise KeyboardInterrupt, so that outputs are closed. Under nohup, SIGHUP stays ignored.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Block the import of OpenVINO's model converter, which is unused and slower to import than the runtime.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    if not sys.warnoptions:  # Pillow warns of large images and invalid metadata, which media/ already handles
        warnings.filterwarnings("ignore", module="PIL")
    # After NumPy is imported, OpenBLAS's idle threads spin for 2^N cycles. The default N delays the other imports.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    exit_code = main()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a further Ctrl-C during shutdown prints no traceback
    if exit_code == EXIT_SUCCESS and sys.argv[1] == "detect":
        # Every output is closed and flushed. Unloading the interpreter and the runtime would add a tenth to the time.
        os._exit(exit_code)
    sys.exit(exit_code)
