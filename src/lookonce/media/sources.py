"""Expands a source (a file, a directory, a glob, a URL or a camera number) to images and videos."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from lookonce.core.errors import InputError, UsageError
from lookonce.media.directories import IGNORED_NAMES, get_natural_sort_key, walk_files
from lookonce.media.encoding import SAVED_RESULT
from lookonce.media.images import IMAGE_SUFFIXES, ImageLike
from lookonce.media.video.source import DEFAULT_RECONNECT_TIMEOUT, URL_SCHEME_PATTERN, VideoSource, redact_credentials

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".mpg", ".mpeg", ".ts", ".mts"}
    | {".m2ts", ".3gp", ".ogv", ".mjpeg", ".mjpg", ".h264", ".h265", ".hevc", ".y4m", ".mxf", ".264", ".265"}
    | {".vob", ".m2v", ".3g2", ".f4v", ".dav"}
)
MAX_STEM_BYTES = 200  # leaves room for a counter and a suffix in a file name of 255 bytes

# MP4 and QuickTime (but not HEIF or AVIF), Matroska, AVI, FLV, Ogg and MPEG-TS.
_VIDEO_SIGNATURE_PATTERN = re.compile(
    rb"....ftyp(?!hei|hev|mif1|msf1|avi[fs])|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|OggS|(?:G.{187}){5}", re.DOTALL
)
_SIGNATURE_BYTES = 1024

Source = str | os.PathLike | bytes | bytearray | memoryview | Image.Image | np.ndarray | int | VideoSource
type Input = ImageLike | VideoSource | InputError

log = logging.getLogger(__name__)


def expand_source(source: Source | list) -> Iterator[Input]:
    """Yield the images and videos of `source` in natural order, and an InputError for whatever cannot be listed.

    A list is taken as expanded already.
    """
    if isinstance(source, int):
        yield VideoSource(str(source), "camera")
    elif isinstance(source, list):
        yield from source
    elif not isinstance(source, str | os.PathLike):
        yield source
    elif os.path.isdir(path := os.fspath(source)):
        yield from _default_if_empty(_list_directory(path), InputError(path, "this directory has no images or videos"))
    elif path.startswith("/dev/video") or (path.isdecimal() and not os.path.exists(path)):
        yield VideoSource(path, "camera")
    elif os.path.lexists(path):
        yield _classify_file(path)
    elif URL_SCHEME_PATTERN.match(path):
        yield VideoSource(path, "url")
    elif any(wildcard in path for wildcard in "*?["):
        error = InputError(redact_credentials(path), "no image or video matches this pattern")
        yield from _default_if_empty(_list_matches(path), error)
    else:
        yield InputError(redact_credentials(path), "no such file or directory")


def list_sources(
    sources: Iterable[Source],
    *,
    reconnect_timeout: float = DEFAULT_RECONNECT_TIMEOUT,
    output_directories: Iterable[str | Path] = (),
) -> list[list[Input]]:
    """Expand each source completely, so that files written later are not read as inputs.

    Args:
        sources: As for `Detector.stream`, which also accepts the returned lists.
        reconnect_timeout: For how many seconds to retry after a live source disconnects.
        output_directories: Where results are saved. Earlier results in them are excluded from a source that also
            has other files.

    Raises:
        UsageError: `reconnect_timeout` is negative.
    """
    if not reconnect_timeout >= 0:
        raise UsageError(f"`reconnect_timeout` must be 0 or more seconds, got {reconnect_timeout}")
    prefixes = tuple(os.path.join(os.path.realpath(path), "") for path in output_directories if os.path.isdir(path))
    listed_sources = []
    for source in sources:
        inputs = [
            replace(item, reconnect_timeout=reconnect_timeout) if isinstance(item, VideoSource) else item
            for item in expand_source(source)
        ]
        originals = [item for item in inputs if not _is_saved_result(item, prefixes)] if prefixes else inputs
        if 0 < len(originals) < len(inputs):
            log.info("%s: skipped %d results of an earlier run", source, len(inputs) - len(originals))
        listed_sources.append(originals or inputs)
    return listed_sources


def _is_saved_result(item: Input, directory_prefixes: tuple[str, ...]) -> bool:
    path = get_input_path(item)
    if path is None or not os.path.realpath(path).startswith(directory_prefixes):
        return False
    try:
        return SAVED_RESULT.matches(Path(path))
    except OSError:  # reported when the file is decoded
        return False


def get_input_path(item: Input) -> str | None:
    """Return the path of an image file or a video file, and None for any other input."""
    if isinstance(item, VideoSource):
        return item.location if item.kind == "file" else None
    return os.fspath(item) if isinstance(item, str | os.PathLike) else None


def get_source_stem(source: str) -> str:
    """Return a file stem for the outputs of `source`, which is a `Result.source`."""
    if "://" in source or source.startswith("<"):
        return re.sub(r"\W+", "-", source.rpartition("://")[2]).strip("-")[:100]
    if source.isdecimal():
        return f"camera-{source}"
    return Path(source).stem.encode(errors="replace")[:MAX_STEM_BYTES].decode(errors="ignore")


def _classify_file(path: str) -> str | VideoSource:
    return VideoSource(path) if is_video_file(path) else path


def is_video_file(path: str) -> bool:
    """Decide by the suffix if it is that of an image or a video, and otherwise by the first bytes."""
    if has_media_suffix(path) or not os.path.isfile(path):  # a pipe can be read only once
        return os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES
    try:
        with open(path, "rb") as file:
            return _VIDEO_SIGNATURE_PATTERN.match(file.read(_SIGNATURE_BYTES)) is not None
    except OSError:  # reported when the file is decoded
        return False


def has_media_suffix(path: str | Path) -> bool:
    """Return whether the suffix of `path` is that of an image or a video."""
    suffix = os.path.splitext(path)[1].lower()
    return suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES


def _list_directory(directory: str) -> Iterator[Input]:
    errors: list = []
    yield from map(_classify_file, filter(has_media_suffix, walk_files(directory, errors.append)))
    yield from errors


def _list_matches(pattern: str) -> Iterator[Input]:
    for path in sorted(glob.glob(os.path.expanduser(pattern), recursive=True), key=get_natural_sort_key):
        if any(part in IGNORED_NAMES and part not in pattern for part in path.split(os.sep)):
            continue
        if not os.path.isdir(path):
            if has_media_suffix(path):
                yield _classify_file(path)
        elif "**" not in pattern:  # ** matches the directory's files too
            yield from _list_directory(path)


def _default_if_empty(inputs: Iterator[Input], default: InputError) -> Iterator[Input]:
    yield next(inputs, default)
    yield from inputs
