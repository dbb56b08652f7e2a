"""Tells a file from a live stream, for an HTTP response that states neither a length nor a duration."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Literal

import av

from lookonce.core.errors import InputError
from lookonce.core.files import MEGABYTE
from lookonce.media.video.containers import open_container
from lookonce.media.video.source import VideoSource

WINDOW_SECONDS = 0.75
MAX_WINDOW_COUNT = 5
LIVE_WINDOW_COUNT = 3  # with fewer, a download of variable bit rate often keeps to real time by chance
MAX_LIVE_DRIFT_SECONDS = 0.04  # of the timestamps against the clock, over those windows
MAX_FRAME_INTERVAL_SECONDS = 10  # a longer one is a discontinuity of the timestamps
MAX_MEDIA_SECONDS = 60
MAX_BYTES = 64 * MEGABYTE

type Pace = Literal["real time", "fast", "irregular", "ended"]


def measure_pace(
    packets: Iterator[av.Packet], buffer: deque[av.Packet], stream: av.VideoStream, frame_interval: float
) -> Pace:
    """Move packets into `buffer` for a few seconds, and return how their timestamps follow the clock.

    Network delays and buffering only make packets late, so each window is represented by its least delayed packet.
    "fast" is more than twice real time throughout.
    """
    previous_timestamp = math.nan
    media_seconds = 0.0
    byte_count = 0
    window_start = time.monotonic()
    max_leads = [-math.inf]  # by window: the maximum of the media time minus the arrival time
    for packet in packets:
        buffer.append(packet)
        byte_count += packet.size
        if media_seconds > MAX_MEDIA_SECONDS or byte_count > MAX_BYTES:
            return "fast"
        if packet.stream is not stream:
            continue
        arrival_time = time.monotonic()
        if arrival_time - window_start > WINDOW_SECONDS:
            recent_leads = max_leads[-LIVE_WINDOW_COUNT:]
            drift_seconds = max(recent_leads) - min(recent_leads)
            if len(recent_leads) == LIVE_WINDOW_COUNT and drift_seconds < MAX_LIVE_DRIFT_SECONDS:
                return "real time"
            if len(max_leads) == MAX_WINDOW_COUNT:
                is_fast = all(later - earlier > WINDOW_SECONDS for earlier, later in pairwise(max_leads))
                return "fast" if is_fast else "irregular"
            window_start = arrival_time
            max_leads.append(-math.inf)
        timestamp = math.nan if packet.dts is None else float(packet.dts * packet.time_base)
        interval = timestamp - previous_timestamp
        media_seconds += interval if 0 <= interval <= MAX_FRAME_INTERVAL_SECONDS else frame_interval
        previous_timestamp = timestamp
        max_leads[-1] = max(max_leads[-1], media_seconds - arrival_time)
    return "ended"


def is_repeatable(source: VideoSource, first_packet: av.Packet) -> bool:
    """Return whether a second request for `source` starts with `first_packet` too. A live stream has advanced."""
    with suppress(InputError, av.FFmpegError), open_container(source) as container:
        for packet in container.demux():
            if packet.stream_index == first_packet.stream_index:
                return packet.pts == first_packet.pts and bytes(packet) == bytes(first_packet)
    return False
