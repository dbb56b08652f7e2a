"""Parses the `size` argument, and resolves it to an input size that the model supports."""

import re
from collections.abc import Sequence

from lookonce.core.errors import UsageError
from lookonce.core.metadata import ModelMetadata, round_input_size

type InputSize = int | str | Sequence[int]


def resolve_input_size(metadata: ModelMetadata, size: InputSize | None) -> tuple[int, int]:
    """Return the supported (width, height) nearest to `size`: a side, (width, height), "WxH", or None for the model's.

    Raises:
        UsageError: `size` is invalid, or it is rectangular and the model takes only squares.
    """
    sides = [round_input_size(side, metadata.size, metadata.size_step) for side in _parse_sides(size)]
    if sides[0] != sides[-1] and not metadata.rectangular:
        raise UsageError(f"this model file takes only square inputs, so `size` cannot be {sides[0]}x{sides[-1]}")
    return sides[0], sides[-1]


def _parse_sides(size: InputSize | None) -> Sequence[int | None]:
    """Return [side] or [width, height]. `round_input_size` validates the values."""
    if not isinstance(size, Sequence):
        return [size]
    if isinstance(size, str):
        if re.fullmatch(r"-?[0-9]{1,9}([xX][0-9]{1,9})?", size):
            return [int(side) for side in size.lower().split("x")]
    elif len(size) == 2:
        return size
    raise UsageError(f"`size` must be a number of pixels, or a width and a height such as 640x384, got {size!r}")
