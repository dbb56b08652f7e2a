"""Decoding of image files, Pillow images and arrays to upright RGB pixels."""

import io
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from lookonce.core.errors import InputError, LookonceError, MissingExtraError, TooLargeError, format_error_message
from lookonce.core.files import MEGABYTE, read_bytes
from lookonce.media.headers import MAX_PIXELS as MAX_PIXELS
from lookonce.media.headers import ImageHeader, get_orientation, parse_header
from lookonce.media.pixels import apply_orientation, convert_array_to_rgb, convert_pillow_to_rgb, scale_to_uint8

SAMPLE_IMAGE_PATH = Path(__file__).with_name("sample.jpg")  # a cat, by Stefan van der Walt (CC0)
MAX_FILE_BYTES = 1024 * MEGABYTE
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".bmp", ".gif"}
    | {".tif", ".tiff", ".jp2", ".ppm", ".pgm", ".pbm"}
)

_JPEG_END_MARKER = b"\xff\xd9"
_JPEG_DATA_LOSS_MESSAGES = ("premature end", "bad huffman", "instead of rst")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EncodedImage:
    """A file's bytes with their parsed header, for one call to `read_image`. `width` and `height` are upright."""

    data: bytes = field(repr=False)
    name: str
    header: Image.Image  # not loaded yet
    width: int
    height: int
    orientation: int


@dataclass(frozen=True)
class DecodedImage:
    """Upright pixels, and the full-resolution size."""

    pixels: np.ndarray  # (h, w, 3) uint8 RGB; smaller than width x height if `min_size` allowed it
    width: int
    height: int


ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | np.ndarray | EncodedImage


def get_image_name(image: ImageLike) -> str:
    """Return the name of `image` in results and messages: its path, or its type in angle brackets."""
    if isinstance(image, EncodedImage):
        return image.name
    return os.fspath(image) if isinstance(image, str | os.PathLike) else f"<{type(image).__name__}>"


def read_image(image: ImageLike, min_size: int | None = None, name: str | None = None) -> DecodedImage:
    """Decode an image.

    Args:
        image: A path, a file's bytes, a Pillow image, an RGB array, or a result of `open_image`.
        min_size: Decode a JPEG at 1/2, 1/4 or 1/8 scale, if both sides keep at least this many pixels.
        name: The name in messages. The default is `get_image_name(image)`.

    Raises:
        InputError: The image is unreadable, corrupt or too large.
    """
    name = name or get_image_name(image)
    with _wrap_decoder_errors(name):
        if isinstance(image, str | os.PathLike):
            image = read_bytes(os.fspath(image), MAX_FILE_BYTES)
        if isinstance(image, bytes | bytearray | memoryview):
            image = open_image(bytes(image), name)
        if isinstance(image, EncodedImage):
            return DecodedImage(_decode_pixels(image, min_size), image.width, image.height)
        if isinstance(image, np.ndarray):
            pixels = convert_array_to_rgb(image)
        elif isinstance(image, Image.Image):
            pixels = convert_pillow_to_rgb(image)  # first, because loading a TIFF applies and removes its orientation
            pixels = apply_orientation(pixels, get_orientation(image))
        else:
            raise InputError(name, "expected a path, bytes, a Pillow image or an RGB array")
    return DecodedImage(pixels, pixels.shape[1], pixels.shape[0])


def open_image(data: bytes, name: str) -> EncodedImage:
    """Parse the header of a file's bytes. Raise an InputError that starts with `name` if it is invalid."""
    with _wrap_decoder_errors(name):
        pillow_image, header = parse_header(io.BytesIO(data), name)
    return EncodedImage(data, name, pillow_image, *header)


def read_image_header(image: str | Path | bytes, name: str | None = None) -> ImageHeader:
    """Return the upright size and the orientation of a file or its bytes, without decoding. Raises InputError."""
    name = name or get_image_name(image)
    with _wrap_decoder_errors(name), io.BytesIO(image) if isinstance(image, bytes) else open(image, "rb") as file:
        return parse_header(file, name)[1]


def read_image_size(image: str | Path | bytes, name: str | None = None) -> tuple[int, int]:
    """Return the upright (width, height) from `read_image_header`."""
    return read_image_header(image, name)[:2]


def is_16_bit_color(header: Image.Image) -> bool:
    """Return whether an image that is not loaded yet has 16-bit color samples, which Pillow's mode does not show."""
    return header.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in getattr(header, "tile", ()))


def select_jpeg_scale_divisor(size: tuple[int, int], min_size: int | None) -> int:
    """Return the largest of 8, 4, 2 and 1 that leaves both sides of `size` at least `min_size`; 1 if that is None."""
    return next((divisor for divisor in (8, 4, 2) if min_size and min(size) >= divisor * min_size), 1)


@contextmanager
def _wrap_decoder_errors(name: str) -> Iterator[None]:
    try:
        yield
    except MissingExtraError as error:
        raise InputError(name, str(error)) from error
    except LookonceError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(name, "this is not an image, or its header is corrupt") from error
    except Image.DecompressionBombError as error:
        raise TooLargeError(name, format_error_message(error)) from error
    except Exception as error:  # decoders raise many exception types for a corrupt file
        raise InputError(name, f"cannot be read as an image: {format_error_message(error)}") from error


def _decode_pixels(image: EncodedImage, min_size: int | None) -> np.ndarray:
    header = image.header
    if header.format == "JPEG":
        return apply_orientation(_decode_jpeg(image, min_size), image.orientation)
    pixels = _decode_16_bit_color(image) if is_16_bit_color(header) else convert_pillow_to_rgb(header)
    return pixels if header.format == "TIFF" else apply_orientation(pixels, image.orientation)  # a TIFF loads upright


def _decode_16_bit_color(image: EncodedImage) -> np.ndarray:
    """Decode with OpenCV, because Pillow keeps only the high byte, which leaves a 12-bit image nearly black."""
    header = image.header
    tag_orientation = getattr(header, "tag_v2", {}).get(0x0112)
    header.load()  # a corrupt file fails here, with a reason
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    samples = cv2.imdecode(np.frombuffer(image.data, np.uint8), flags)
    if samples is None:
        return convert_pillow_to_rgb(header)
    pixels = scale_to_uint8(samples)
    if header.format == "TIFF" and tag_orientation is None:  # OpenCV always applies the TIFF tag, and never XMP
        pixels = apply_orientation(pixels, image.orientation)
    if header.mode == "RGBA":
        return convert_array_to_rgb(np.dstack([pixels, np.asarray(header.getchannel("A"))]))
    return pixels


def _decode_jpeg(image: EncodedImage, min_size: int | None) -> np.ndarray:
    header = image.header
    scale_divisor = select_jpeg_scale_divisor(header.size, min_size)
    width, height = (-(-side // scale_divisor) for side in header.size)

    def decode_strictly(data: bytes) -> np.ndarray:
        return simplejpeg.decode_jpeg(data, min_width=width, min_height=height)

    try:
        try:
            pixels = decode_strictly(image.data)
        except ValueError as error:
            if "Premature end of JPEG file" not in str(error):
                raise
            pixels = decode_strictly(image.data + _JPEG_END_MARKER)  # succeeds if only the marker is missing
            log.warning("%s: the JPEG has no end marker; its pixel data is complete", image.name)
        if header.mode != "CMYK":
            return pixels
    except ValueError as error:
        if any(message in str(error).lower() for message in _JPEG_DATA_LOSS_MESSAGES):
            raise InputError(image.name, "part of the image is missing: the JPEG is truncated or corrupt") from error
    # Pillow implements the CMYK conventions, and accepts harmless defects such as padding between segments.
    header.draft(None, (header.width // scale_divisor, header.height // scale_divisor))
    return convert_pillow_to_rgb(header)
