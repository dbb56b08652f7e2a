"""Opens a video file, a stream or a camera for reading."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

from lookonce.core.errors import InputError, MissingExtraError, require_extra
from lookonce.media.video.source import VideoSource

if TYPE_CHECKING:
    from lookonce.media.video.frame import Frame


class VideoReader(Protocol):
    """An open video. Iterate over it once, then close it.

    If a file is corrupt or a connection is lost, the iteration raises an InputError after the last frame.
    """

    is_live: bool

    def __iter__(self) -> Iterator[Frame]: ...

    def close(self) -> None: ...


def open_video(source: VideoSource, *, stride: int = 1) -> VideoReader:
    """Open `source`. A file yields every `stride`-th frame; a live source yields the newest of those.

    Raises:
        InputError: It cannot be opened, or the `video` extra is not installed.
    """
    try:
        require_extra("video", "a video")
    except MissingExtraError as error:
        raise InputError(source.name, str(error)) from error
    from lookonce.media.video.decoder import Decoder
    from lookonce.media.video.live_reader import LiveReader

    decoder = Decoder(source, stride)
    return LiveReader(decoder) if decoder.is_live else decoder
