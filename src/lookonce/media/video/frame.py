"""A decoded video frame. It stays in YUV, and is converted only as far as each use requires."""

import threading
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from lookonce.media.pixels import apply_orientation, resize_image

type AudioFrames = list[tuple[float, av.AudioFrame]]  # each with its time, on the clock of `Frame.time`

_PLANAR_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p")
# H.273 matrix coefficients -> the weights of red and blue in luma. FFmpeg takes 2, unspecified, as BT.601.
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)} | dict.fromkeys((2, 5, 6), (0.299, 0.114))
_COLORSPACE_UNSPECIFIED = 2
_COLORSPACE_YCGCO = 8
# The signs of a display matrix's a, b, c and d -> the equivalent EXIF orientation.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}

_reformatters = threading.local()  # a reformatter is slow to create, and is not thread-safe


@dataclass(eq=False)
class Frame:
    """One frame of a video. `width`, `height` and every conversion refer to the upright image."""

    av_frame: av.VideoFrame
    orientation: int  # as in EXIF
    index: int
    time: float  # seconds since the first frame
    duration: float  # seconds
    pixel_aspect_ratio: float = 1  # width over height, of an upright pixel
    has_audio: bool = False  # whether the video has an audio stream
    is_live: bool = False
    audio_frames: AudioFrames = field(default_factory=list)  # decoded since the previous frame

    @property
    def width(self) -> int:
        return self.av_frame.height if self.orientation > 4 else self.av_frame.width

    @property
    def height(self) -> int:
        return self.av_frame.width if self.orientation > 4 else self.av_frame.height

    def to_rgb(self) -> np.ndarray:
        """Return (height, width, 3) uint8 RGB."""
        return apply_orientation(_reformat(self.av_frame, format="rgb24").to_ndarray(), self.orientation)

    def resize_to_rgb(self, size: int | tuple[int, int]) -> np.ndarray:
        """Return uint8 RGB of `size`: the side of a square, or (width, height).

        The planes are resized before the color conversion, so a 4K frame costs no more than a small one.
        """
        frame = self.av_frame
        if frame.format.name not in _PLANAR_FORMATS or frame.colorspace not in _LUMA_WEIGHTS:
            return resize_image(self.to_rgb(), size)
        size = size if isinstance(size, tuple) else (size, size)
        stored_size = size[::-1] if self.orientation > 4 else size
        yuv = cv2.merge([cv2.resize(plane, stored_size) for plane in get_plane_views(frame)])
        rgb = cv2.transform(yuv, _compute_rgb_matrix(frame.colorspace, _is_full_range(frame)))
        return apply_orientation(rgb, self.orientation)

    def to_yuv_planes(self) -> list[np.ndarray]:
        """Return Y, U and V as limited-range 4:2:0. They may be the decoder's memory, so copy them before drawing."""
        frame = self.av_frame
        if frame.format.name != "yuv420p" or frame.color_range == ColorRange.JPEG:
            options = {"dst_colorspace": "ITU601"} if is_rgb(frame) else {}
            frame = _reformat(frame, format="yuv420p", dst_color_range=ColorRange.MPEG, **options)
        return [apply_orientation(plane, self.orientation) for plane in get_plane_views(frame)]


def is_rgb(frame: av.VideoFrame) -> bool:
    """Return whether `frame` stores RGB, directly or in a palette."""
    return frame.format.is_rgb or frame.format.has_palette


def get_plane_views(frame: av.VideoFrame) -> list[np.ndarray]:
    """Return a (rows, columns) view of each plane of an 8-bit frame."""
    return [
        np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1)) for plane in frame.planes
    ]


def get_display_orientation(frame: av.VideoFrame) -> int:
    """Return the EXIF orientation that is equivalent to the frame's display matrix, which phones set."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    linear_part = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    signs = np.sign(linear_part) * (np.abs(linear_part) > np.abs(linear_part).max() / 2)
    return _ORIENTATIONS.get(tuple(signs.astype(int).tolist()), 1)


def convert_ycgco(frame: av.VideoFrame) -> av.VideoFrame:
    """Convert a YCgCo frame, which FFmpeg's scaler rejects, to RGB. Return any other frame unchanged."""
    if frame.colorspace != _COLORSPACE_YCGCO:
        return frame
    frame.colorspace = _COLORSPACE_UNSPECIFIED  # the scaler only upsamples the planes
    yuv = cv2.merge(get_plane_views(_reformat(frame, format="yuv444p")))
    rgb = cv2.transform(yuv, _compute_rgb_matrix(_COLORSPACE_YCGCO, _is_full_range(frame)))
    return av.VideoFrame.from_ndarray(np.asarray(rgb, np.uint8), "rgb24")


def is_convertible(frame: av.VideoFrame) -> bool:
    """Return whether FFmpeg can convert the pixel format and the color space of `frame` to RGB."""
    if frame.format.name in _PLANAR_FORMATS and (frame.colorspace, frame.color_primaries, frame.color_trc) in (
        (1, 1, 1),
        (2, 2, 2),
    ):
        return True  # BT.709 or unspecified; saves creating a reformatter
    try:
        _reformat(frame, format="rgb24")
    except av.FFmpegError:
        return False
    return True


def _is_full_range(frame: av.VideoFrame) -> bool:
    return frame.format.name.startswith("yuvj") or frame.color_range == ColorRange.JPEG


@cache
def _compute_rgb_matrix(colorspace: int, is_full_range: bool) -> np.ndarray:
    """Return the (3, 4) matrix from (Y, U, V, 1) to RGB. FFmpeg's own converter is ten times slower for 4:4:4."""
    if colorspace == _COLORSPACE_YCGCO:
        to_yuv = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4
        limited_ranges = [219, 219, 219]
    else:
        red, blue = _LUMA_WEIGHTS[colorspace]
        luma = np.array([red, 1 - red - blue, blue])
        to_yuv = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
        limited_ranges = [219, 224, 224]
    matrix = 255 * np.linalg.inv(to_yuv) / (255 if is_full_range else limited_ranges)
    offsets = [0 if is_full_range else 16, 128, 128]
    return np.column_stack([matrix, -matrix @ offsets])


def _reformat(frame: av.VideoFrame, *, format: str, **options: Any) -> av.VideoFrame:
    if not hasattr(_reformatters, format):
        setattr(_reformatters, format, VideoReformatter())
    return getattr(_reformatters, format).reformat(frame, format=format, threads=1, **options)
