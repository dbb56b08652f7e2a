"""Encodes a video's audio as AAC, synchronized with its frames."""

from fractions import Fraction

import av

SAMPLE_RATE = 48_000
MAX_DRIFT_SAMPLES = SAMPLE_RATE // 25
MAX_SILENCE_SAMPLES = 60 * SAMPLE_RATE  # a longer gap is left in the timestamps, since encoding it takes too long


class AudioEncoder:
    """Adds a stereo stream to `container`, and writes to it."""

    def __init__(self, container: av.container.OutputContainer) -> None:
        self._container = container
        self._stream = container.add_stream("aac", SAMPLE_RATE, {"aac_coder": "fast"}, layout="stereo")
        self._input_format: tuple[object, ...] = ()
        self._sample_count = 0

    def write(self, time: float, frame: av.AudioFrame) -> None:
        """Encode `frame`, which starts at `time` seconds. It is skipped if that time has been written already."""
        input_format = (frame.format.name, frame.layout.name, frame.rate)
        if input_format != self._input_format:  # broadcasts change it midstream
            self._input_format = input_format
            self._resampler = av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
        if round(time * SAMPLE_RATE) < self._sample_count - MAX_DRIFT_SAMPLES:
            return
        self.pad_with_silence(time)
        for resampled_frame in self._resampler.resample(frame):
            self._encode(resampled_frame)

    def pad_with_silence(self, time: float) -> None:
        """Fill the gap up to `time` seconds. Audio plays contiguously, so what follows a gap would be early."""
        end_sample = round(time * SAMPLE_RATE)
        if end_sample - self._sample_count > MAX_SILENCE_SAMPLES:
            self._sample_count = end_sample
        while (gap := end_sample - self._sample_count) > MAX_DRIFT_SAMPLES:
            silence = av.AudioFrame("fltp", "stereo", min(gap, SAMPLE_RATE))
            for plane in silence.planes:
                plane.update(bytes(plane.buffer_size))
            self._encode(silence)

    def flush(self) -> None:
        """Write the samples that the encoder still holds."""
        self._container.mux(self._stream.encode(None))

    def _encode(self, frame: av.AudioFrame) -> None:
        frame.pts = self._sample_count
        frame.time_base = Fraction(1, SAMPLE_RATE)
        frame.rate = SAMPLE_RATE
        self._sample_count += frame.samples
        self._container.mux(self._stream.encode(frame))
