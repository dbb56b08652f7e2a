"""Image headers: the format, the size and the orientation, without decoding any pixel."""

import io
import struct
from typing import BinaryIO, NamedTuple

from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from lookonce.core.errors import InputError, TooLargeError, require_extra

MAX_PIXELS = 250_000_000  # Pillow's own limit, 178 million, applies to formats other than JPEG and HEIC
PNG_TRAILER_BYTES = 128 << 10  # how far from the end of a PNG an orientation is searched

# An explicit list excludes formats such as EPS, for which Pillow would run Ghostscript.
_PILLOW_FORMATS = ("PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_JPEG_START_MARKER = b"\xff\xd8\xff"
_PNG_SIGNATURE_BYTES = 8
_PNG_ORIENTATION_MARKERS = (b"eXIf", b"XML:com.adobe.xmp", b"Raw profile type exif")


class ImageHeader(NamedTuple):
    """The upright size in pixels, and the EXIF orientation (1 to 8) that makes the stored pixels upright."""

    width: int
    height: int
    orientation: int


def parse_header(file: BinaryIO, name: str) -> tuple[Image.Image, ImageHeader]:
    """Identify an image by its content. Return it as a Pillow image that is not loaded yet, and its header.

    Raises:
        InputError: The file is empty, or exceeds MAX_PIXELS. Pillow's own exceptions pass through.
    """
    image = _open_pillow_image(file, name)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise TooLargeError(name, f"{width}x{height} exceeds the limit of {MAX_PIXELS:,} pixels")
    if image.format == "PNG":
        image.info |= _read_png_trailer(file)
        metadata = Image.Image()  # a PNG's own getexif() decodes the pixels
        metadata.info = image.info
        orientation = get_orientation(metadata)
    else:
        orientation = get_orientation(image)
    if image.format == "TIFF":  # its `size` may be transposed already
        tags = image.getexif()
        width = tags[ExifTags.Base.ImageWidth]
        height = tags[ExifTags.Base.ImageLength]
    if orientation > 4:
        width, height = height, width
    return image, ImageHeader(width, height, orientation)


def get_orientation(image: Image.Image) -> int:
    """Return the orientation in the EXIF or XMP metadata. It is 1 if that is absent or invalid, as in image viewers."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, struct.error:
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _open_pillow_image(file: BinaryIO, name: str) -> Image.Image:
    prefix = file.read(32)
    file.seek(0)
    if not prefix:
        raise InputError(name, "the file is empty")
    if prefix.startswith(_JPEG_START_MARKER):
        return JpegImagePlugin.JpegImageFile(file)  # also the first image of an MPO
    if prefix[4:8] == b"ftyp" and prefix[8:12] in _HEIF_BRANDS and b"avif" not in prefix:
        require_extra("heic", "a HEIC image")
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    return Image.open(file, formats=_PILLOW_FORMATS)


def _read_png_trailer(file: BinaryIO) -> dict:
    """Return the metadata of a PNG whose orientation may follow its pixel data, in the form of Pillow's `info`."""
    file_size = file.seek(0, io.SEEK_END)
    file.seek(max(0, file_size - PNG_TRAILER_BYTES))
    trailer = file.read()
    if not any(marker in trailer for marker in _PNG_ORIENTATION_MARKERS):
        return {}
    stream = PngImagePlugin.PngStream(file)
    offset = _PNG_SIGNATURE_BYTES
    while offset + 12 <= file_size:  # a chunk has a length, a type and a checksum of 4 bytes each
        file.seek(offset)
        length, chunk_type = struct.unpack(">I4s", file.read(8))
        if chunk_type == b"IEND":
            break
        if chunk_type in (b"eXIf", b"iTXt", b"tEXt", b"zTXt"):
            stream.call(chunk_type, offset + 8, length)
        offset += length + 12
    return stream.im_info
