"""Renders the HTML templates. Jinja escapes all values, so file and class names stay text."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from lookonce.core.files import write_file
from lookonce.media.drawing import get_color
from lookonce.media.encoding import encode_image

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("lookonce.reports"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)


def get_css_color(index: int) -> str:
    """Return the drawing color of a class id or track id, as "#rrggbb"."""
    return "#{:02x}{:02x}{:02x}".format(*get_color(index))


def render_template(template_name: str, /, **values: Any) -> str:
    """Return a file of templates/, rendered with `values`."""
    return _environment.get_template(template_name).render(**values)


def write_page(path: str | Path, template_name: str, /, **values: Any) -> None:
    """Write the result of `render_template` atomically. Raises InputError."""
    write_file(path, render_template(template_name, **values))


def encode_data_url(pixels: np.ndarray) -> str:
    """Return (height, width, 3) uint8 RGB as the data URL of a JPEG."""
    return "data:image/jpeg;base64," + base64.b64encode(encode_image(pixels, ".jpg", quality=80)).decode()
