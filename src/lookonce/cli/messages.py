"""Rewrites the parameter names in the library's errors and log messages as command-line flags."""

import argparse
import logging
import re

from lookonce.core.errors import PARAMETER_PATTERN, InputError, LookonceError
from lookonce.core.progress import clear_progress
from lookonce.core.text import escape_control_characters


def replace_parameters_with_flags(message: str, parser: argparse.ArgumentParser) -> str:
    """Rewrite `name` as "--flag", and `name='value'` as "--flag value", for each argument whose dest is `name`."""
    actions = {action.dest: action for action in parser._actions}

    def format_flag(match: re.Match[str]) -> str:
        action = actions.get(match["name"])
        if action is None:
            return match[0]
        flag = action.option_strings[-1] if action.option_strings else str(action.metavar or action.dest)
        if isinstance(action, argparse.BooleanOptionalAction):
            return action.option_strings[match["value"] == "False"]
        if match["value"] is None or action.nargs == 0:
            return flag
        value = match["value"].strip("'\"")
        return f"{flag} {value}"

    return PARAMETER_PATTERN.sub(format_flag, message)


def format_error(error: LookonceError, parser: argparse.ArgumentParser) -> str:
    """Return the message of `error` with the flags of `parser`. The name of an input is never rewritten."""
    if isinstance(error, InputError):
        return f"{error.location}: {replace_parameters_with_flags(error.reason, parser)}"
    return replace_parameters_with_flags(str(error), parser)


class LogHandler(logging.StreamHandler):
    """Prints a log record to standard error as one escaped line, with the flags of `parser`."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        super().__init__()
        self._parser = parser

    def emit(self, record: logging.LogRecord) -> None:
        clear_progress()
        super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        return prefix + escape_control_characters(replace_parameters_with_flags(record.getMessage(), self._parser))
