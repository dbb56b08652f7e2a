import av
import numpy as np
import pytest

from lookonce.media.video.frame import Frame, get_plane_views


@pytest.mark.parametrize("colorspace", [1, 2, 5, 6, 7, 9])
@pytest.mark.parametrize(
    ("pixel_format", "color_range"), [("yuv444p", 0), ("yuv444p", 1), ("yuv444p", 2), ("yuvj444p", 2)]
)
def test_network_input_equals_ffmpeg_conversion(colorspace, pixel_format, color_range):
    rng = np.random.default_rng(0)
    av_frame = av.VideoFrame(64, 64, pixel_format)
    av_frame.colorspace = colorspace
    av_frame.color_range = color_range
    for plane in get_plane_views(av_frame):
        plane[:] = rng.integers(30, 220, plane.shape)
    frame = Frame(av_frame, orientation=1, index=0, time=0, duration=1)
    assert np.abs(frame.resize_to_rgb(64) - frame.to_rgb().astype(int)).max() <= 1
