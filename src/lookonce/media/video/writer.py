"""The public VideoWriter."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lookonce.core.arguments import check_number
from lookonce.core.concurrency import BoundedExecutor
from lookonce.core.errors import InputError, TooLargeError, UsageError, require_extra
from lookonce.core.files import write_file
from lookonce.core.outputs import Output, check_outputs
from lookonce.media.canvas import Canvas
from lookonce.media.encoding import SAVED_RESULT
from lookonce.media.images import ImageLike, read_image

if TYPE_CHECKING:
    from lookonce.media.video.encoder import VideoEncoder
    from lookonce.media.video.frame import Frame

MIN_FPS = 0.001
MAX_FPS = 10_000
MAX_SIDE = 16384  # pixels; the limit of x264
MAX_PENDING_FRAMES = 4
MAX_PENDING_SECONDS = 0.5  # of video between the caller and the encoder, which a killed process would lose


def check_frame_size(frame: Frame, location: object) -> None:
    """Raise a TooLargeError that names `location` if the encoder cannot take `frame`."""
    if max(frame.width, frame.height) > MAX_SIDE:
        reason = f"{frame.width}x{frame.height} cannot be saved as video; the limit is {MAX_SIDE} pixels per side"
        raise TooLargeError(location, reason)


class VideoWriter:
    """Writes an H.264 MP4 file on a background thread. Use it as a context manager, or call `close`.

    The file is playable while it is written, and after the process is killed. It is created at the first frame, whose
    size it keeps; an odd width or height grows by one pixel.

    Args:
        path: The file, which must end in .mp4. Only a video that lookonce wrote is overwritten.
        fps: The frame rate of frames that are written without a time.

    Raises:
        UsageError: `path` or `fps` is invalid.
        MissingExtraError: The `video` extra is not installed.
    """

    def __init__(self, path: str | os.PathLike[str], fps: float = 30) -> None:
        require_extra("video", "VideoWriter")
        self.path = Path(path)
        if self.path.suffix.lower() != ".mp4":
            raise UsageError(f"`path` must end in .mp4, got {self.path}")
        self._frame_interval = 1 / check_number("fps", fps, MIN_FPS, MAX_FPS)
        check_outputs(Output("path", self.path, SAVED_RESULT))
        self._executor = BoundedExecutor(1, MAX_PENDING_FRAMES)
        self._encoder: VideoEncoder | None = None
        self._time_origin: float | None = None
        self._last_time: float | None = None
        self._is_closed = False

    def write(self, image: ImageLike, time: float | None = None) -> None:
        """Append a frame.

        Args:
            image: (height, width, 3) uint8 RGB, such as `result.plot()`, or any image that a Detector takes.
            time: The frame's time in seconds, on any clock. By default it follows the previous frame after 1 / `fps`.

        Raises:
            UsageError: `time` is not finite or precedes that of the previous frame, or the writer is closed.
            InputError: `image` is invalid, or the file cannot be written.
        """
        import av

        from lookonce.media.video.frame import Frame

        video_time = 0.0 if self._last_time is None else self._last_time + self._frame_interval
        if time is not None:
            time = check_number("time", time)
            if self._time_origin is None:
                self._time_origin = time - video_time
            video_time = time - self._time_origin
        interval = self._frame_interval if self._last_time is None else video_time - self._last_time
        if time is not None and interval < 0:
            previous_time = time - interval
            raise UsageError(f"`time` must not decrease, got {time} after {previous_time}")
        av_frame = av.VideoFrame.from_ndarray(read_image(image).pixels, "rgb24")
        self._last_time = video_time
        duration = interval or self._frame_interval
        self.write_frame(Frame(av_frame, orientation=1, index=0, time=video_time, duration=duration, is_live=True))

    def write_frame(self, frame: Frame, draw: Callable[[Canvas], None] | None = None) -> None:
        """Append a decoded frame, with its time and audio. `draw` annotates a copy of it, on the background thread."""
        if self._is_closed:
            raise UsageError(f"the VideoWriter of {self.path} is closed")
        check_frame_size(frame, self.path)
        with self._wrap_errors():
            self._executor.submit(self._encode, frame, draw)
            if frame.duration * MAX_PENDING_FRAMES > MAX_PENDING_SECONDS:
                self._executor.wait(1)

    def close(self) -> None:
        """Encode the pending frames and finish the file. Raises InputError if it cannot be written."""
        if not self._is_closed:
            self._is_closed = True
            with self._wrap_errors(), self._executor:
                self._executor.submit(self._close_encoder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _encode(self, frame: Frame, draw: Callable[[Canvas], None] | None) -> None:
        if self._encoder is None:
            from lookonce.media.video.encoder import VideoEncoder

            write_file(self.path, b"")  # replaces an earlier file, which may be open for reading
            self._encoder = VideoEncoder(self.path.absolute(), frame)
        self._encoder.write(frame, draw)

    def _close_encoder(self) -> None:
        if self._encoder:
            self._encoder.close()

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        import av

        try:
            yield
        except av.FFmpegError as error:
            raise InputError(self.path, f"cannot be written: {error.strerror}") from error
