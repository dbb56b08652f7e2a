"""Bounds the memory of the images that are being decoded. A small file can hold a hundred megapixels."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from lookonce.core.errors import TooLargeError
from lookonce.core.files import MEGABYTE
from lookonce.media.images import EncodedImage, is_16_bit_color, open_image, select_jpeg_scale_divisor
from lookonce.server.limits import Limits
from lookonce.server.uploads import Upload

# The peak memory of read_image() in bytes per pixel, with its conversions and a rotation.
OPAQUE_PIXEL_BYTES = 10
TRANSPARENT_PIXEL_BYTES = 14
DEEP_PIXEL_BYTES = 36  # samples of more than 8 bits; JPEG 2000 decodes all samples to 32 bits
JPEG_COEFFICIENT_BYTES = 2  # per sample; a JPEG with several scans buffers all its coefficients, at any scale


class DecodingBudget:
    """Admits images to decoding, in order of arrival, while their total memory is within `Limits.decoding_bytes`."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._available_bytes = limits.decoding_bytes
        self._condition = threading.Condition()
        self._admission_lock = threading.Lock()  # held while waiting, so that small images cannot starve a large one

    @contextmanager
    def open_upload(self, upload: Upload, min_size: int | None) -> Iterator[EncodedImage]:
        """Parse the header, wait until the image fits the budget, and reserve its memory until the block exits.

        Args:
            upload: The image file.
            min_size: The value that `read_image` will be called with.

        Raises:
            InputError: The header is invalid.
            TooLargeError: The image exceeds `Limits.pixels`, or alone exceeds the budget.
        """
        limits = self._limits
        image = open_image(upload.data, upload.name)
        size = f"{image.width}x{image.height}"
        if image.width * image.height > limits.pixels:
            raise TooLargeError(image.name, f"{size} exceeds the limit of {limits.pixels:,} pixels")
        required_bytes = estimate_decoding_bytes(image, min_size)
        if required_bytes > limits.decoding_bytes:
            raise TooLargeError(
                image.name,
                f"decoding this {size} {image.header.format} needs about {required_bytes / MEGABYTE:.0f} MB, and the "
                f"limit is {limits.decoding_bytes / MEGABYTE:g} MB; reduce its size, or send it as JPEG",
            )
        with self._admission_lock, self._condition:
            self._condition.wait_for(lambda: required_bytes <= self._available_bytes)
            self._available_bytes -= required_bytes
        try:
            with closing(image.header):  # frees the decoded pixels that Pillow holds
                yield image
        finally:
            with self._condition:
                self._available_bytes += required_bytes
                self._condition.notify()


def estimate_decoding_bytes(image: EncodedImage, min_size: int | None) -> int:
    """Return the approximate peak memory of `read_image(image, min_size)`."""
    header = image.header
    pixel_count = image.width * image.height
    if header.format == "JPEG":
        output_pixel_count = pixel_count // select_jpeg_scale_divisor(header.size, min_size) ** 2
        return pixel_count * len(header.getbands()) * JPEG_COEFFICIENT_BYTES + output_pixel_count * OPAQUE_PIXEL_BYTES
    if header.mode.startswith(("I", "F")) or is_16_bit_color(header) or header.format == "JPEG2000":
        return pixel_count * DEEP_PIXEL_BYTES
    return pixel_count * (TRANSPARENT_PIXEL_BYTES if header.has_transparency_data else OPAQUE_PIXEL_BYTES)
