"""The metadata that every model file stores: format version, class names, input size and preprocessing.

The field names are part of the file format.
"""

import logging
from collections.abc import Mapping
from typing import Annotated, Literal, Self

import msgspec

from lookonce.core.arguments import check_integer
from lookonce.core.errors import InputError, format_error_message

FORMAT_VERSION = 1
METADATA_KEY = "lookonce"
MAX_SIZE = 4096  # pixels per side of a network's input
MAX_CLASSES = 10_000
MAX_GRID_SIZE = 64
MAX_BOXES_PER_CELL = 32

log = logging.getLogger(__name__)


class Preprocessing(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How the caller prepares an image. The network normalizes the pixel values itself.

    The literals are the values that lookonce implements, so a file that requires another is rejected when it is read.
    """

    resize: Literal["stretch"] = "stretch"
    interpolation: Literal["linear"] = "linear"
    channels: Literal["RGB"] = "RGB"
    layout: Literal["NHWC"] = "NHWC"
    dtype: Literal["uint8"] = "uint8"


class NetworkOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The variable parts of a network. Those of YOLOv1 are S x S cells, with B boxes per cell."""

    S: Annotated[int, msgspec.Meta(ge=1, le=MAX_GRID_SIZE)] = 7
    B: Annotated[int, msgspec.Meta(ge=1, le=MAX_BOXES_PER_CELL)] = 2
    batch_norm: bool = False
    darknet_config: str = ""
    class_probe: bool | msgspec.UnsetType = msgspec.UNSET  # stored only for a dense network that has one


class ModelMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The description of one model file.

    Attributes:
        architecture: The name that `lookonce.models.build` takes.
        classes: The class names, by class id.
        size: The default input side, in pixels.
        size_step: The model accepts the multiples of this as input sides. If 0, it accepts only `size`.
        rectangular: Whether the input's height may differ from its width.
        int8: Whether the file is quantized.
        needs_float32: Prevents a runtime from selecting half precision automatically.
    """

    format_version: int = FORMAT_VERSION
    architecture: str
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=MAX_CLASSES)]
    size: Annotated[int, msgspec.Meta(ge=1, le=MAX_SIZE)]
    size_step: Annotated[int, msgspec.Meta(ge=0, le=MAX_SIZE)] = 0
    rectangular: bool = False
    preprocessing: Preprocessing = Preprocessing()
    options: NetworkOptions = NetworkOptions()
    int8: bool = False
    needs_float32: bool = False

    def to_properties(self) -> dict[str, str]:
        """Return the string properties to store in an ONNX or safetensors file."""
        return {METADATA_KEY: msgspec.json.encode(self).decode()}

    @classmethod
    def from_properties(cls, properties: Mapping[str, str] | None, location: object) -> Self:
        """Parse the string properties of the file `location`.

        Raises:
            InputError: The metadata is missing, invalid, or of a newer format version.
        """
        if not properties or METADATA_KEY not in properties:
            raise InputError(location, "not a lookonce model: it has no metadata with class names and an input size")
        try:
            version = msgspec.json.decode(properties[METADATA_KEY], type=_VersionHeader).format_version
            if version > FORMAT_VERSION:
                reason = f"has format version {version}, but this lookonce reads up to {FORMAT_VERSION}; upgrade it"
                raise InputError(location, reason)
            return msgspec.json.decode(properties[METADATA_KEY], type=cls)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InputError(location, f"invalid model metadata: {format_error_message(error)}") from error


class _VersionHeader(msgspec.Struct):
    format_version: Annotated[int, msgspec.Meta(ge=1)]


def round_input_size(requested_size: int | None, default_size: int, size_step: int) -> int:
    """Return the supported input side nearest to `requested_size`, and log a warning if the two differ.

    Args:
        requested_size: In pixels. None selects `default_size`.
        default_size: The model's own input side.
        size_step: The supported sides are its multiples, from twice its value. If 0, only `default_size` is supported.

    Raises:
        UsageError: `requested_size` is not an integer between 1 and MAX_SIZE.
    """
    if requested_size is None:
        return default_size
    requested_size = check_integer("size", requested_size, 1, MAX_SIZE)
    size = max(2, int(requested_size / size_step + 0.5)) * size_step if size_step else default_size
    if size != requested_size:
        log.warning("size %d is rounded to %d, the nearest that this model supports", requested_size, size)
    return size
