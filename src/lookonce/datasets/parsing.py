"""Parsing of the numbers, JSON and XML in annotation files. Every failure is an InputError."""

import codecs
import json
import math
import re
from typing import Annotated
from xml.etree import ElementTree

import msgspec

from lookonce.core.errors import InputError, format_error_message
from lookonce.core.files import MEGABYTE, read_bytes

MAX_IMAGE_FILE_BYTES = 32 * MEGABYTE  # the annotations of one image
MAX_SPLIT_FILE_BYTES = 2048 * MEGABYTE  # the annotations or the image list of a whole split
MAX_COORDINATE = 1e9
PREFIX_BYTES = 64 << 10

# expat implements only UTF-8, UTF-16 and single-byte encodings.
_XML_ENCODING_PATTERN = re.compile(rb"""<\?xml[^>]{1,80}encoding\s*=\s*["'](?!utf)([\w.-]{1,40})""", re.IGNORECASE)

type Box = tuple[float, float, float, float]

# Field types for `decode_json`.
Number = Annotated[float, msgspec.Meta(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]
ClassName = Annotated[str, msgspec.Meta(pattern=r"\S")]


def parse_number(value: object, field_name: str, location: str) -> float:
    """Convert a number, or text such as "12.5" or "12,5". "1,234" is refused, because its comma is ambiguous."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        number = _parse_decimal_comma("" if value is None else str(value).strip(), field_name, location)
    if not abs(number) < MAX_COORDINATE:
        raise InputError(location, f"{field_name} must be a finite number, got {str(value)[:40]!r}")
    return number


def _parse_decimal_comma(text: str, field_name: str, location: str) -> float:
    if not text:
        raise InputError(location, f"{field_name} is missing")
    if re.fullmatch(r"-?[1-9]\d*,\d{3}", text):
        raise InputError(location, f"{field_name} is {text!r}: is the comma a decimal mark? Write it without one")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def parse_size(width: object, height: object) -> tuple[float, float] | None:
    """Return a stated (width, height): None if it is absent, and (0, 0) if it is not numeric."""
    if width is None or height is None:
        return None
    try:
        return float(width), float(height)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        return 0, 0


def read_prefix(path: str) -> bytes:
    """Return the first PREFIX_BYTES of a file, without a BOM or leading whitespace. Empty if it is unreadable."""
    try:
        with open(path, "rb") as file:
            return file.read(PREFIX_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    except OSError:
        return b""


def decode_json[Content](data: bytes, content_type: type[Content], location: str) -> Content:
    """Decode and validate JSON. NaN and Infinity are accepted, because Python's json module writes them."""
    try:
        try:
            return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=content_type, strict=False)
        except msgspec.DecodeError as error:
            if isinstance(error, msgspec.ValidationError):
                raise
            return msgspec.convert(json.loads(data), content_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(location, f"unexpected JSON content: {format_error_message(error)}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(location, f"cannot be read as JSON: {format_error_message(error)}") from error


def convert_json[Content](value: object, content_type: type[Content], location: str) -> Content:
    """Validate one decoded JSON value, so that an invalid one does not fail the whole file."""
    try:
        return msgspec.convert(value, content_type, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(location, f"malformed annotation: {format_error_message(error)}") from error


def read_xml(path: str, max_bytes: int) -> ElementTree.Element:
    """Parse an XML file in its declared encoding, and return its root. Tags become lowercase, without namespaces."""
    data = read_bytes(path, max_bytes).lstrip()
    try:
        declaration = _XML_ENCODING_PATTERN.match(data)
        content = data.decode(declaration[1].decode()) if declaration else data
        # defusedxml is slower, and only a file with "<!", possibly in another encoding, can declare an entity.
        if declaration or b"<!" in data or b"\0" in data:
            root = _parse_untrusted_xml(content)
        else:
            root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(path, f"cannot be read as XML: {format_error_message(error)}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _parse_untrusted_xml(content: str | bytes) -> ElementTree.Element:
    from defusedxml import DTDForbidden
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        return fromstring(content, forbid_dtd=True)
    except DTDForbidden as error:
        raise ValueError("it has a DOCTYPE, which can define entities") from error
    except ParseError as error:
        raise ValueError(error) from error
