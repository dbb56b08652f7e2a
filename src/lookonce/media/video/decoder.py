"""Decodes the frames of one connection to a video file, a stream or a camera."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import av

from lookonce.core.errors import InputError
from lookonce.media.video.containers import format_ffmpeg_error
from lookonce.media.video.demuxer import FORMATS_WITHOUT_TIMESTAMPS, Demuxer
from lookonce.media.video.frame import AudioFrames, Frame, convert_ycgco, get_display_orientation, is_convertible
from lookonce.media.video.source import VideoSource
from lookonce.media.video.timeline import Timeline

MAX_FRAME_PIXELS = 16384 * 8192
MAX_REMEMBERED_FRAMES = 4096  # more than the three segments that a new HLS connection starts with


class Decoder:
    """A VideoReader for one connection.

    Args:
        source: What to open.
        stride: Yield only the frames whose index is a multiple of this.
        previous: The connection that this one replaces. HLS frames that it has yielded are not yielded again.

    Raises:
        InputError: The source cannot be opened.
    """

    def __init__(self, source: VideoSource, stride: int = 1, previous: Decoder | None = None) -> None:
        self.source = source
        self.stride = stride
        self._demuxer = Demuxer(source)
        self.is_live = self._demuxer.is_live
        self.is_segmented = self._demuxer.format_name == "hls"
        codec = self._demuxer.video_stream.codec_context
        codec.thread_type = "SLICE" if self.is_live else "AUTO"  # frame threads add latency
        codec.options["max_pixels"] = str(MAX_FRAME_PIXELS)
        self._recent_timestamps: deque[float | None] = deque(
            previous._recent_timestamps if previous else (), MAX_REMEMBERED_FRAMES
        )
        self._timeline = Timeline()
        self._frame_count = 0
        self._is_corrupt = False
        self._decoder_error: str | None = None
        self._failure: str | None = None

    def close(self) -> None:
        self._demuxer.close()

    def __iter__(self) -> Iterator[Frame]:
        # A file's frame is held until the next is decoded, which gives its duration. The last gets the remaining audio.
        held_frame = None
        audio_frames: AudioFrames = []
        for frame in self._decode_frames(audio_frames):
            if frame.index % self.stride:
                if held_frame:
                    held_frame.duration = frame.time + frame.duration - held_frame.time
                continue
            frame.audio_frames = self._take_audio_frames(audio_frames)
            if self.is_live:
                yield frame
                continue
            if held_frame:
                held_frame.duration = frame.time - held_frame.time
                yield held_frame
            held_frame = frame
        if held_frame:
            held_frame.audio_frames += self._take_audio_frames(audio_frames)
            yield held_frame
        failure = self._get_failure()
        if not self._frame_count:
            cause = failure or self._decoder_error
            raise InputError(self.source.name, "no frame could be read" + (f": {cause}" if cause else ""))
        if failure:
            progress = f"{self._frame_count} frames were read, up to {frame.time:.2f} s"
            raise InputError(self.source.name, f"{failure}; {progress}")

    def _take_audio_frames(self, audio_frames: AudioFrames) -> AudioFrames:
        """Empty `audio_frames`, and return its content on the clock of the video frames."""
        shifted_frames = [(timestamp - self._timeline.origin, audio_frame) for timestamp, audio_frame in audio_frames]
        audio_frames.clear()
        return shifted_frames

    def _get_failure(self) -> str | None:
        if self._failure or self.is_live:
            return self._failure or self._demuxer.failure
        if self._demuxer.is_truncated():
            return "a segment is missing" if self.is_segmented else "the file is truncated"
        if self._is_corrupt or self._demuxer.is_corrupt:
            return "the file is corrupt or truncated"
        return self._demuxer.failure

    def _decode_frames(self, audio_frames: AudioFrames) -> Iterator[Frame]:
        """Yield every video frame, and append the audio in between to `audio_frames`."""
        stream = self._demuxer.video_stream
        time_base = stream.time_base or 1
        uses_arrival_time = self.is_live and self._demuxer.format_name in FORMATS_WITHOUT_TIMESTAMPS
        repeated_timestamps = set(self._recent_timestamps) - {None}
        color_format = None
        for av_frame in self._decode_packets(audio_frames):
            ticks = av_frame.best_effort_timestamp
            timestamp = None if ticks is None else float(ticks * time_base)
            if self.is_segmented:
                if not self._frame_count and timestamp in repeated_timestamps:
                    audio_frames.clear()
                    continue
                self._recent_timestamps.append(timestamp)
            duration = float(av_frame.duration * time_base) if av_frame.duration else self._demuxer.frame_interval
            if not self._frame_count:
                orientation = get_display_orientation(av_frame)
                aspect_ratio = float(stream.sample_aspect_ratio or 1) ** (-1 if orientation > 4 else 1)
            with suppress(av.FFmpegError):  # reported below
                av_frame = convert_ycgco(av_frame)
            previous_color_format = color_format
            color_format = (av_frame.format.name, av_frame.colorspace, av_frame.color_primaries, av_frame.color_trc)
            if color_format != previous_color_format and not is_convertible(av_frame):
                self._failure = (
                    "its color space is not supported (pixel format {}; H.273 matrix {}, primaries {}, transfer {});"
                    " convert it to BT.709".format(*color_format)
                )
                return
            self._frame_count += 1
            yield Frame(
                av_frame,
                orientation,
                index=self._frame_count - 1,
                time=self._timeline.advance(time.monotonic() if uses_arrival_time else timestamp, duration),
                duration=duration,
                pixel_aspect_ratio=aspect_ratio,
                has_audio=self._demuxer.audio_stream is not None,
                is_live=self.is_live,
            )

    def _decode_packets(self, audio_frames: AudioFrames) -> Iterator[av.VideoFrame]:
        video_stream = self._demuxer.video_stream
        audio_stream = self._demuxer.audio_stream
        for packet in self._demuxer:
            if packet.stream is video_stream:
                yield from self._decode_video(packet)
            elif packet.stream is audio_stream:
                audio_frames += self._decode_audio(packet)
        audio_frames += self._decode_audio(None)
        yield from self._decode_video(None)

    def _decode_video(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        """Decode `packet`; None flushes. Errors before the first frame mean that a recording began mid-GOP."""
        try:
            av_frames = self._demuxer.video_stream.decode(packet)
        except av.FFmpegError as error:
            self._is_corrupt |= self._frame_count > 0
            self._decoder_error = format_ffmpeg_error(error)
            return []
        self._is_corrupt |= self._frame_count > 0 and any(av_frame.is_corrupt for av_frame in av_frames)
        return av_frames

    def _decode_audio(self, packet: av.Packet | None) -> AudioFrames:
        stream = self._demuxer.audio_stream
        with suppress(av.FFmpegError):
            return [
                (frame.time, frame) for frame in (stream.decode(packet) if stream else ()) if frame.time is not None
            ]
        return []
