"""Exceptions that the CLI prints as one line, without a traceback.

A message names a parameter in backticks, as in `split` or `resume=True`. The CLI rewrites these as its flags.
"""

import importlib.util
import re
from collections.abc import Callable

PARAMETER_PATTERN = re.compile(r"`(?P<name>\w+)(?:=(?P<value>[^`]*))?`")
MAX_MESSAGE_LENGTH = 300

_EXTRA_MODULES = {
    "train": ("torch", "timm", "safetensors", "onnx"),
    "label": ("torch", "transformers"),
    "video": ("av",),
    "serve": ("fastapi", "uvicorn", "python_multipart"),
    "heic": ("pillow_heif",),
}


class LookonceError(Exception):
    """Base class of the errors that a user can correct. The CLI exits with status 1."""


class InputError(LookonceError, ValueError):
    """An invalid file or array.

    Attributes:
        location: The input's name, optionally with a line number. The message starts with it.
        reason: The rest of the message.
    """

    def __init__(self, location: object, reason: str) -> None:
        super().__init__(location, reason)
        self.location = str(location)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}"


class TooLargeError(InputError):
    """An input that exceeds a documented size limit."""


class UsageError(LookonceError, ValueError):
    """An invalid argument or combination of arguments. The CLI exits with status 2."""


class MissingExtraError(LookonceError, ImportError):
    """An optional dependency is not installed."""


type ErrorHandler = Callable[[LookonceError], None]


def has_extra(extra: str) -> bool:
    """Return whether the optional dependency group `extra` is installed, without importing it."""
    return all(importlib.util.find_spec(module) for module in _EXTRA_MODULES[extra])


def require_extra(extra: str, purpose: str) -> None:
    """Check that an optional dependency group is installed, without importing it.

    Args:
        extra: The group's name in pyproject.toml.
        purpose: The feature that needs it, used as the subject of the message.

    Raises:
        MissingExtraError: A module is missing. The message contains the install command.
    """
    if not has_extra(extra):
        raise MissingExtraError(
            f"{purpose} needs lookonce[{extra}]. In the lookonce directory, run: pip install '.[{extra}]'"
        )


def raise_error(error: LookonceError) -> None:
    """Raise `error`. This is the default `ErrorHandler`."""
    raise error


def format_error_message(error: BaseException) -> str:
    """Return a third-party exception's message as one line of at most MAX_MESSAGE_LENGTH characters."""
    message = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(message.split())[:MAX_MESSAGE_LENGTH]
