"""Validation of numeric arguments at the public API."""

import math
from numbers import Integral, Real
from typing import Any

from lookonce.core.errors import UsageError


def check_integer(name: str, value: Any, minimum: int, maximum: float = math.inf) -> int:
    """Return `value` as an int. Raise a UsageError for the parameter `name` if it is not an integer in the range."""
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise UsageError(f"`{name}` must be an integer{_format_range(minimum, maximum)}, got {value!r}")
    return int(value)


def check_number(name: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf) -> float:
    """Return `value` as a float. Raise a UsageError for the parameter `name` if it is not finite or in the range."""
    if not isinstance(value, Real) or not math.isfinite(value) or not minimum <= float(value) <= maximum:
        raise UsageError(f"`{name}` must be a number{_format_range(minimum, maximum)}, got {value!r}")
    return float(value)


def _format_range(minimum: float, maximum: float) -> str:
    if maximum < math.inf:
        return f" between {minimum} and {maximum}"
    return f" of at least {minimum}" if minimum > -math.inf else ""
