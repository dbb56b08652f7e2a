"""Conversion of any pixel format to (height, width, 3) uint8 RGB, and geometric operations on it."""

import cv2
import numpy as np
from PIL import Image

STRIP_PIXELS = 1 << 22  # a larger Pillow image is converted in strips, to limit the peak memory

_EXPECTED_FORMAT = "expected RGB as (height, width, 3) uint8, or floats in 0..1; grayscale and RGBA work too"
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # EXIF orientation -> the argument of cv2.flip


def convert_array_to_rgb(array: np.ndarray) -> np.ndarray:
    """Convert grayscale, RGB or RGBA, with channels last or first, to contiguous (height, width, 3) uint8 RGB.

    Raises:
        ValueError: The shape, the dtype or the value range is not that of an image.
    """
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4) and array.shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size or array.dtype.kind not in "buif":
        raise ValueError(f"{_EXPECTED_FORMAT}; got {array.dtype} of shape {array.shape}")
    if array.dtype.kind in "if" and not 0 <= array.min() <= array.max() <= (255 if array.dtype.kind == "f" else 65535):
        raise ValueError(f"{_EXPECTED_FORMAT}; got values from {array.min()} to {array.max()}")
    pixels = _make_contiguous(scale_to_uint8(array[..., :3]))
    if array.shape[2] == 4:
        alpha = scale_to_uint8(array[..., 3])
        if _is_alpha_used(alpha.min(), alpha.max()):
            return np.asarray(_composite_on_white(Image.fromarray(np.dstack([pixels, alpha]))))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if array.shape[2] == 1 else pixels


def _make_contiguous(pixels: np.ndarray) -> np.ndarray:
    """Like np.ascontiguousarray, which is ten times slower than OpenCV for reversed channels and for planes."""
    if pixels.shape[2] == 3 and not pixels.flags.c_contiguous:
        if pixels.strides[2] == -1:  # bgr[..., ::-1]
            return cv2.cvtColor(pixels[..., ::-1], cv2.COLOR_BGR2RGB)
        if pixels.strides[1] == 1:  # channels first
            return cv2.merge(list(pixels.transpose(2, 0, 1)))
    return np.ascontiguousarray(pixels)


def convert_pillow_to_rgb(image: Image.Image) -> np.ndarray:
    """Convert a Pillow image of any mode to (height, width, 3) uint8 RGB, without applying its orientation."""
    if image.mode.startswith(("I", "F")):
        samples = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
        if samples.min() < 0:
            samples = samples.astype(np.float32) - samples.min()
        return convert_array_to_rgb(scale_to_uint8(samples))
    use_alpha = False
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        use_alpha = _is_alpha_used(*image.getchannel("A").getextrema())

    def convert_strip(strip: Image.Image) -> np.ndarray:
        if use_alpha:
            return np.asarray(_composite_on_white(strip))
        return np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))

    image.load()
    width, height = image.size
    if width * height <= STRIP_PIXELS:
        return convert_array_to_rgb(convert_strip(image))
    pixels = np.empty((height, width, 3), np.uint8)
    strip_height = max(1, STRIP_PIXELS // width)
    for top in range(0, height, strip_height):
        bottom = min(top + strip_height, height)
        pixels[top:bottom] = convert_strip(image.crop((0, top, width, bottom)))
    return pixels


def scale_to_uint8(samples: np.ndarray) -> np.ndarray:
    """Scale by the smallest bit depth, 8 or more, that holds the maximum sample. Floats up to 1 are fractions.

    A 12-bit image in a 16-bit file is therefore neither clipped nor nearly black.
    """
    if samples.dtype == np.uint8:
        return samples
    max_sample = float(samples.max())
    is_normalized = samples.dtype.kind in "bf" and max_sample <= 1
    full_scale = 1 if is_normalized else 2 ** max(8, int(max_sample).bit_length()) - 1
    return (samples.astype(np.float32) * np.float32(255 / full_scale) + 0.5).clip(0, 255).astype(np.uint8)


def _is_alpha_used(min_alpha: object, max_alpha: object) -> bool:
    """An alpha channel that is 0 everywhere is padding."""
    return min_alpha != 255 and max_alpha != 0


def _composite_on_white(rgba_image: Image.Image) -> Image.Image:
    background = Image.new("RGB", rgba_image.size, "white")
    background.paste(rgba_image, mask=rgba_image)
    return background


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Rotate or mirror stored pixels, (height, width) or (height, width, 3), by an EXIF orientation from 1 to 8."""
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    flip_code = _FLIP_CODES.get(orientation)
    return pixels if flip_code is None else cv2.flip(pixels, flip_code)


def resize_image(pixels: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Resize bilinearly, without padding, to `size`: the side of a square, or (width, height)."""
    width, height = size if isinstance(size, tuple) else (size, size)
    return pixels if pixels.shape[:2] == (height, width) else cv2.resize(pixels, (width, height))


def get_box_views(pixels: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    """Return a view of `pixels` for each of the (n, 4) boxes, rounded outward and clipped, and at least 1x1."""
    size = np.array(pixels.shape[1::-1])
    starts = np.floor(boxes[:, :2]).clip(0, size - 1).astype(int)
    ends = np.ceil(boxes[:, 2:]).clip(starts + 1, size).astype(int)
    return [pixels[y0:y1, x0:x1] for x0, y0, x1, y1 in np.hstack([starts, ends]).tolist()]


def crop_boxes(pixels: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    """Like `get_box_views`, but return copies."""
    return [view.copy() for view in get_box_views(pixels, boxes)]
