"""Image headers for a dataset scan, in which Pillow's JPEG parser would take half of the time."""

import os

import simplejpeg

from lookonce.media.headers import MAX_PIXELS, ImageHeader
from lookonce.media.images import read_image_header

PREFIX_BYTES = 16 << 10
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_APP1_MARKER = b"\xff\xe1"  # starts the EXIF and the XMP segment, either of which can hold an orientation


def scan_image_header(path: str) -> ImageHeader:
    """Return the result of `read_image_header`, with libjpeg's parser for a JPEG that cannot have an orientation."""
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            prefix = os.read(descriptor, PREFIX_BYTES)
        finally:
            os.close(descriptor)
        if prefix.startswith(b"\xff\xd8") and _APP1_MARKER not in prefix:
            height, width, *_ = simplejpeg.decode_jpeg_header(prefix)  # fails unless the whole header is in `prefix`
            if 0 < width * height <= MAX_PIXELS:
                return ImageHeader(width, height, 1)
    except OSError, ValueError, KeyError:
        pass
    return read_image_header(path)
