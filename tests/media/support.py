"""Builders of test videos, which use the system's FFmpeg and not the library that is under test."""

import json
import subprocess

import av
import numpy as np

from tests.helpers import CAT_PATH, CLI_COMMAND, require_program

FAST_MODEL_OPTIONS = ("--model", "dense-n", "--size", "96")
DETECT_COMMAND = [*CLI_COMMAND, "detect", *FAST_MODEL_OPTIONS]


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).mean()


def make_ffmpeg_command(*arguments):
    return [require_program("ffmpeg"), "-nostdin", "-v", "error", "-y", *map(str, arguments)]


def run_ffmpeg(*arguments):
    """Return the last argument, which is the output path."""
    subprocess.run(make_ffmpeg_command(*arguments), check=True)
    return arguments[-1]


def write_clip(path, *options, rate=10, seconds=1, filters="scale=320:240", codec="libx264", pixel_format="yuv420p"):
    """Write a video of the cat photo. It has a 440 Hz tone if `options` select an audio codec."""
    audio_input = ("-f", "lavfi", "-i", "sine=440") if "-c:a" in options else ()
    video_options = ("-c:v", codec, "-pix_fmt", pixel_format, "-g", 10, "-fps_mode", "passthrough")
    video_options += ("-vf", f"loop=-1:1,{filters}", "-t", seconds)
    return run_ffmpeg("-framerate", rate, "-i", CAT_PATH, *audio_input, *video_options, *options, path)


def read_frames(path):
    """Return the time and the RGB pixels of each frame."""
    with av.open(path) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def probe_frame_times(path):
    """Return the time of each frame that the system's FFmpeg decodes."""
    command = [require_program("ffprobe"), "-v", "quiet", "-select_streams", "v", "-show_entries", "frame=pts_time"]
    output = subprocess.run([*command, "-of", "json", path], capture_output=True).stdout
    return [float(frame["pts_time"]) for frame in json.loads(output).get("frames", ())]


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def count_lines(path):
    return path.read_text().count("\n") if path.exists() else 0
