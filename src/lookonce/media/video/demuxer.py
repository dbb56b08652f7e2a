"""Reads a video's packets, resynchronizes after corrupt data, and tells a live stream from a file."""

import errno
import time
from collections import defaultdict, deque
from collections.abc import Iterator

import av
from av.stream import Discard

from lookonce.core.errors import InputError
from lookonce.media.video.containers import format_ffmpeg_error, get_format_name, open_container
from lookonce.media.video.file_probe import is_repeatable, measure_pace
from lookonce.media.video.source import VideoSource

DEFAULT_FRAME_RATE = 25
MIN_SEGMENT_SECONDS = 0.9  # a shorter gap in an HLS video is not taken for a missing segment
MAX_CONSECUTIVE_ERRORS = 16384  # the MPEG-TS demuxer skips 64 KB for each, so 1 GB in total

FORMATS_WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe")  # FFmpeg assumes 25 frames a second for these
_FORMATS_WITH_DURATION = ("mov", "matroska", "flv", "asf", "avi")  # other durations are estimated from the file size


class Demuxer:
    """One connection to a source. Iterate over it once for its packets, then close it.

    Attributes:
        is_live: Whether the source sends frames in real time.
        is_corrupt: Whether unreadable data was skipped.
        failure: Why the packets ended early, or None.
    """

    def __init__(self, source: VideoSource) -> None:
        self._container = open_container(source)
        video_stream = self._container.streams.best("video")
        if not isinstance(video_stream, av.VideoStream) or video_stream.codec_context is None:
            self.close()
            raise InputError(source.name, "it has no video stream that can be decoded")
        self.video_stream = video_stream
        self.audio_stream = next((stream for stream in self._container.streams.audio if stream.codec_context), None)
        for stream in self._container.streams:
            if stream not in (video_stream, self.audio_stream):
                stream.discard = Discard.all  # otherwise every variant of an HLS playlist is downloaded
        self.format_name = get_format_name(self._container)
        self.frame_interval = float(1 / (video_stream.guessed_rate or DEFAULT_FRAME_RATE))
        self.is_corrupt = False
        self.failure: str | None = None
        self._source = source
        self._is_http = source.kind == "url" and source.location.lower().startswith("http")
        self._end_time = 0.0  # of the latest packet, in the container's seconds
        self._last_dts: dict[int, int] = {}  # by stream index
        self._covered_seconds = defaultdict[int, float](float)  # by stream index, without gaps
        self._packets = self._read_packets()
        self._probed_packets: deque[av.Packet] = deque()
        self.is_live = False  # while probing
        self.is_live = self._detect_live_source()

    def __iter__(self) -> Iterator[av.Packet]:
        while self._probed_packets:
            yield self._probed_packets.popleft()
        yield from self._packets

    def close(self) -> None:
        self._container.close()

    def is_truncated(self) -> bool:
        """Return whether the packets cover less time than the file's header or playlist declares."""
        stream = self.video_stream
        entries = stream.index_entries
        duration = (self._container.duration or 0) / av.time_base
        if self.format_name == "hls":  # FFmpeg skips a segment that it cannot download
            return max(self._covered_seconds.values(), default=0) < duration - MIN_SEGMENT_SECONDS
        if self.format_name not in _FORMATS_WITH_DURATION:
            return False
        if self.format_name == "mov" and len(entries) and (size := self._container.size or 0) > 0:
            return entries[-1].pos + entries[-1].size > size  # the index lists every frame
        if self.format_name == "avi" and stream.time_base:
            duration = float(stream.frames * stream.time_base)
        return self._end_time < duration - max(0.25, 2 * self.frame_interval)

    def _read_packets(self) -> Iterator[av.Packet]:
        error_count = 0
        while True:
            try:
                for packet in self._container.demux():
                    error_count = 0
                    self._record_times(packet)
                    if packet.size:  # PyAV ends with empty packets, to flush the decoders
                        yield packet
                return
            except av.FFmpegError as error:
                error_count += 1
                if not isinstance(error, av.BlockingIOError) or error_count > MAX_CONSECUTIVE_ERRORS:
                    self.failure = None if self._is_end_of_response(error) else format_ffmpeg_error(error)
                    return
            if self._source.kind == "camera":  # EAGAIN from a device means that no frame is ready
                time.sleep(0.002)
            else:
                self.is_corrupt = True

    def _record_times(self, packet: av.Packet) -> None:
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is None:
            return
        time_base = float(packet.time_base)
        duration = (packet.duration or 0) * time_base
        self._end_time = max(self._end_time, timestamp * time_base + duration)
        if self.format_name == "hls" and packet.dts is not None:
            index = packet.stream_index
            interval = (packet.dts - self._last_dts.get(index, packet.dts)) * time_base
            self._last_dts[index] = packet.dts
            self._covered_seconds[index] += interval if 0 < interval < MIN_SEGMENT_SECONDS else duration

    def _is_end_of_response(self, error: av.FFmpegError) -> bool:
        """A server that sends no length ends a file by closing the connection, which FFmpeg reports as EIO."""
        has_length = (self._container.size or 0) > 0
        return error.errno == errno.EIO and self._is_http and not has_length and not self.is_live

    def _detect_live_source(self) -> bool:
        if self._source.kind != "url":
            return self._source.kind == "camera"
        if self.format_name in ("rtsp", "mpjpeg"):
            return True
        if self.format_name == "hls":
            return not self._container.duration  # only a finished playlist has one
        if (self._container.size or 0) > 0 or self._container.duration:
            return False
        return not (self._is_http and self._probe_is_file())

    def _probe_is_file(self) -> bool:
        match measure_pace(self._packets, self._probed_packets, self.video_stream, self.frame_interval):
            case "ended":
                return self.failure is None
            case "irregular":  # a slow download, or a live stream on a congested network or without timestamps
                first_packet = next(packet for packet in self._probed_packets if packet.stream is self.video_stream)
                return is_repeatable(self._source, first_packet)
            case pace:
                return pace == "fast"
