"""Encoding of RGB pixels as image files."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from lookonce.core.errors import UsageError
from lookonce.core.files import write_file
from lookonce.core.outputs import FileKind

MAX_JPEG_SIDE = 65_500
WRITABLE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")

# A comment in the header of saved images and videos, which distinguishes them from a user's originals.
RESULT_COMMENT = "saved by lookonce"
SAVED_RESULT = FileKind("a video or image saved by lookonce", RESULT_COMMENT.encode(), window_bytes=2048)

_PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk


def encode_image(pixels: np.ndarray, suffix: str, quality: int = 90) -> bytes:
    """Encode (height, width, 3) uint8 RGB in the format of a file suffix. `quality` applies to JPEG.

    Raises:
        UsageError: `suffix` is not in WRITABLE_SUFFIXES, or the format cannot hold an image of this size.
    """
    suffix = suffix.lower()
    if suffix not in WRITABLE_SUFFIXES:
        raise UsageError(f"cannot write an image with the suffix {suffix!r}; use one of {', '.join(WRITABLE_SUFFIXES)}")
    if suffix in (".jpg", ".jpeg") and max(pixels.shape) <= MAX_JPEG_SIDE:
        return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colorsubsampling="420")
    is_encoded, data = cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    if not is_encoded:
        raise UsageError(f"{suffix} cannot hold {pixels.shape[1]}x{pixels.shape[0]} pixels; use .png")
    return data.tobytes()


def write_image(path: str | Path, pixels: np.ndarray) -> None:
    """Write (height, width, 3) uint8 RGB atomically, in the format of the suffix of `path`."""
    write_file(path, encode_image(pixels, Path(path).suffix))


def add_result_comment(data: bytes) -> bytes:
    """Insert RESULT_COMMENT into a PNG or a JPEG from `encode_image`."""
    comment = RESULT_COMMENT.encode()
    if data.startswith(b"\x89PNG"):
        offset = _PNG_HEADER_BYTES
        chunk = b"tEXtComment\0" + comment
        segment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    else:
        offset = 4 + int.from_bytes(data[4:6])  # after the JFIF segment, which must be the first
        segment = b"\xff\xfe" + struct.pack(">H", len(comment) + 2) + comment
    return data[:offset] + segment + data[offset:]
