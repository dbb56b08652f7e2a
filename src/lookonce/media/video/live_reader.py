"""Reads a live source on a background thread, so that a slow consumer gets the newest frame and never lags."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from lookonce.core.errors import InputError
from lookonce.media.video.decoder import Decoder
from lookonce.media.video.frame import Frame

RETRY_INTERVAL_SECONDS = 0.25
MAX_AUDIO_FRAMES = 500  # kept from dropped video frames; about ten seconds
MAX_SEGMENT_LAG_SECONDS = 1.0  # how far a consumer may fall behind real time within a burst of HLS frames

log = logging.getLogger(__name__)


class LiveReader:
    """A VideoReader that drops frames and reconnects. It owns `decoder`. Any thread may call `close`."""

    is_live = True

    def __init__(self, decoder: Decoder) -> None:
        self._source = decoder.source
        self._decoder = decoder
        self._condition = threading.Condition()
        self._newest_frame: Frame | None = None
        self._has_consumer_started = False
        self._is_consumer_waiting = False
        self._has_ended = False
        self._is_closed = False
        self._error: Exception | None = None
        self._received_count = 0
        self._dropped_count = 0
        self._next_index = 0
        self._last_time = 0.0
        self._last_arrival_time = 0.0
        self._drop_deadline = 0.0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Frame]:
        self._has_consumer_started = True
        while frame := self._take_frame():
            yield frame
        if self._error and not self._is_closed:
            raise self._error

    def close(self) -> None:
        with self._condition:
            if self._is_closed:
                return
            self._is_closed = True
            self._condition.notify_all()
        self._thread.join(1)  # a thread that is blocked on a silent connection ends at its read timeout
        if self._dropped_count:
            message = "%s: %d of %d frames were dropped to keep up"
            log.warning(message, self._source.name, self._dropped_count, self._received_count)

    def _take_frame(self) -> Frame | None:
        with self._condition:
            self._is_consumer_waiting = True
            self._condition.wait_for(lambda: self._newest_frame or self._has_ended or self._is_closed)
            self._is_consumer_waiting = False
            frame = self._newest_frame
            self._newest_frame = None
            self._condition.notify_all()
            return None if self._is_closed else frame

    def _run(self) -> None:
        name = self._source.name
        timeout = self._source.reconnect_timeout
        try:
            self._error = self._read_connection()
            # A sender that has finished cannot be told from one that has crashed, except by a finished HLS playlist.
            while self._received_count and timeout > 0 and not self._is_closed and not self._is_playlist_finished():
                log.warning("%s: the stream has stopped; reconnecting for up to %g s", name, timeout)
                if not self._reconnect(deadline=time.monotonic() + timeout):
                    raise InputError(name, f"the stream did not resume within {timeout:g} s")
                self._error = None
        except Exception as error:  # raised in the consumer's thread
            self._error = error
        with self._condition:
            self._has_ended = True
            self._condition.notify_all()

    def _is_playlist_finished(self) -> bool:
        if self._decoder.is_segmented and self._decoder.is_live:
            with suppress(InputError), closing(Decoder(self._source)) as decoder:
                return not decoder.is_live
        return self._decoder.is_segmented and not self._decoder.is_live

    def _reconnect(self, deadline: float) -> bool:
        """Retry until a connection delivers frames, and read it to its end. Return False if none does in time."""
        initial_count = self._received_count
        while self._received_count == initial_count and time.monotonic() < deadline:
            with self._condition:
                if self._condition.wait_for(lambda: self._is_closed, RETRY_INTERVAL_SECONDS):
                    break
            with suppress(InputError):
                self._decoder = Decoder(self._source, self._decoder.stride, previous=self._decoder)
                self._read_connection()
        return self._received_count > initial_count

    def _read_connection(self) -> InputError | None:
        """Publish the frames of the current decoder. Return the error that ended the connection, if any."""
        index_offset = self._next_index
        time_offset = None  # each connection counts from 0
        try:
            with closing(self._decoder):
                for frame in self._decoder:
                    if time_offset is None:
                        gap = time.monotonic() - self._last_arrival_time if self._received_count else 0
                        time_offset = self._last_time + gap
                        self._drop_deadline = time.monotonic() + MAX_SEGMENT_LAG_SECONDS
                        if gap:
                            log.warning("%s: reconnected after a gap of %.1f s", self._source.name, gap)
                    frame.index += index_offset
                    frame.time += time_offset
                    frame.audio_frames = [(start + time_offset, audio) for start, audio in frame.audio_frames]
                    self._publish_frame(frame)
                    if self._is_closed:
                        break
        except InputError as error:
            return error
        return None

    def _publish_frame(self, frame: Frame) -> None:
        with self._condition:
            if self._decoder.is_segmented:
                self._wait_for_consumer(frame)
            if self._newest_frame:
                frame.audio_frames = (self._newest_frame.audio_frames + frame.audio_frames)[-MAX_AUDIO_FRAMES:]
                self._dropped_count += 1
            self._newest_frame = frame
            self._received_count += 1
            self._next_index = frame.index + self._decoder.stride
            self._last_time = frame.time
            self._last_arrival_time = time.monotonic()
            self._condition.notify_all()

    def _wait_for_consumer(self, frame: Frame) -> None:
        """A segment's frames arrive at once. Let the previous frame be dropped only when real time has passed it."""
        if not self._has_consumer_started:  # it may be compiling a model; the server retains the segments
            self._condition.wait_for(lambda: not self._newest_frame or self._is_closed)
            self._drop_deadline = time.monotonic() + MAX_SEGMENT_LAG_SECONDS
        elif self._is_consumer_waiting:
            self._drop_deadline = time.monotonic() + MAX_SEGMENT_LAG_SECONDS
        else:
            self._drop_deadline += min(frame.time - self._last_time, self._decoder.stride * MAX_SEGMENT_LAG_SECONDS)
        timeout = self._drop_deadline - time.monotonic()
        self._condition.wait_for(lambda: not self._newest_frame or self._is_closed, timeout)
