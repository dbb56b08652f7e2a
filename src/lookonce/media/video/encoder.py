"""Encodes frames as H.264 and AAC in an MP4 file that is playable at every moment."""

from collections import deque
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import cv2

from lookonce.core.concurrency import get_cpu_count
from lookonce.media.canvas import Canvas
from lookonce.media.encoding import RESULT_COMMENT
from lookonce.media.video.audio_encoder import AudioEncoder
from lookonce.media.video.frame import Frame, get_plane_views, is_rgb

TIME_BASE = Fraction(1, 120_000)  # represents the times of all common frame rates exactly, including 24000/1001
MAX_INTERVAL_SECONDS = 3600  # longer ones are shortened, since MP4 holds an interval as 31 bits of TIME_BASE
FRAGMENT_SECONDS = 0.5
MIN_AUDIO_SECONDS = 0.125  # enough for the AAC encoder to emit a packet
MAX_THREAD_COUNT = 8
X264_OPTIONS = {"preset": "ultrafast", "crf": "23"}  # slower presets cost more than detection does
MP4_OPTIONS = {
    # The file is written as fragments, and gets a regular index when it is closed.
    "movflags": "hybrid_fragmented+delay_moov+default_base_moof",
    "frag_duration": str(round(FRAGMENT_SECONDS * 1e6)),
    "max_interleave_delta": str(round(FRAGMENT_SECONDS * 1e6)),  # video does not wait for stalled audio
    "flush_packets": "1",
}
_COLORSPACE_BT601 = 6


class VideoEncoder:
    """Writes to `path`, with the size, the colors and the streams of `first_frame`. Every frame keeps its own time."""

    def __init__(self, path: Path, first_frame: Frame) -> None:
        self._container = av.open(f"file:{path}", "w", format="mp4", container_options=MP4_OPTIONS)
        self._stream = self._add_video_stream(first_frame)
        self._audio_encoder = AudioEncoder(self._container) if first_frame.has_audio else None
        self._pts = -1
        self._removed_seconds = 0.0
        self._pending_durations: deque[int] = deque()  # of the frames in the encoder, which never reorders them

    def write(self, frame: Frame, draw: Callable[[Canvas], None] | None = None) -> None:
        """Encode `frame` and its audio. `draw` is called with a copy of the frame, to annotate it."""
        av_frame = av.VideoFrame(*_get_even_size(frame), "yuv420p")
        planes = get_plane_views(av_frame)
        for source, destination in zip(frame.to_yuv_planes(), planes, strict=True):
            extra_rows = destination.shape[0] - source.shape[0]
            extra_columns = destination.shape[1] - source.shape[1]
            cv2.copyMakeBorder(source, 0, extra_rows, 0, extra_columns, cv2.BORDER_REPLICATE, destination)
        if draw:
            draw(Canvas(planes))
        max_time = (self._pts + 1) * float(TIME_BASE) + MAX_INTERVAL_SECONDS
        self._removed_seconds = max(self._removed_seconds, frame.time - max_time)
        frame_time = frame.time - self._removed_seconds
        self._pts = max(round(frame_time / TIME_BASE), self._pts + 1)
        av_frame.pts = self._pts
        self._pending_durations.append(round(min(frame.duration, MAX_INTERVAL_SECONDS) / TIME_BASE))
        av_frame.time_base = TIME_BASE
        self._encode(av_frame)
        if self._audio_encoder:
            for time, audio_frame in frame.audio_frames:
                if abs(time - frame.time) < MAX_INTERVAL_SECONDS:  # otherwise its timestamp is invalid
                    self._audio_encoder.write(time - self._removed_seconds, audio_frame)
            if frame.time >= FRAGMENT_SECONDS:  # the muxer writes nothing until every stream has a packet
                self._audio_encoder.pad_with_silence(MIN_AUDIO_SECONDS)

    def close(self) -> None:
        """Flush the encoders and write the index."""
        with self._container:
            self._encode(None)
            if self._audio_encoder:
                self._audio_encoder.flush()

    def _add_video_stream(self, frame: Frame) -> av.VideoStream:
        frame_rate = (1 / Fraction(max(frame.duration, 1 / 240))).limit_denominator(1001) or Fraction(1)
        # Frame threads are faster, but each holds back one frame, which a killed process would lose.
        thread_count = min(get_cpu_count() + 1, MAX_THREAD_COUNT)
        use_frame_threads = not frame.is_live and thread_count * frame.duration <= FRAGMENT_SECONDS
        options = X264_OPTIONS if use_frame_threads else X264_OPTIONS | {"tune": "zerolatency"}
        stream = self._container.add_stream("libx264", frame_rate, options, time_base=TIME_BASE)
        assert isinstance(stream, av.VideoStream)
        stream.metadata["handler_name"] = RESULT_COMMENT
        codec = stream.codec_context
        codec.width, codec.height = _get_even_size(frame)
        codec.pix_fmt = "yuv420p"
        codec.thread_type = "FRAME" if use_frame_threads else "SLICE"
        codec.thread_count = thread_count
        codec.sample_aspect_ratio = Fraction(frame.pixel_aspect_ratio).limit_denominator(1000)
        if is_rgb(frame.av_frame):
            codec.colorspace = _COLORSPACE_BT601
        else:
            for tag in ("colorspace", "color_primaries", "color_trc"):
                setattr(codec, tag, getattr(frame.av_frame, tag))
        return stream

    def _encode(self, av_frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(av_frame):
            # The muxer uses this only for the last frame of a fragment; the others last until the next.
            packet.duration = self._pending_durations.popleft()
            self._container.mux(packet)


def _get_even_size(frame: Frame) -> tuple[int, int]:
    """4:2:0 needs even sides, so an odd side repeats its last row or column."""
    return frame.width + frame.width % 2, frame.height + frame.height % 2
