"""Settings and utilities that the training tests share."""

import signal

import torch
from safetensors.torch import load_file

from lookonce.training.checkpoint import read_checkpoint

QUICK_OPTIONS = {"model": "dense-n", "size": 64, "batch": 4, "epochs": 4, "device": "cpu"}
QUICK_FLAGS = [f"--{name}={value}" for name, value in QUICK_OPTIONS.items()]
SCRATCH_OPTIONS = {"model": "dense2-n", "preset": "scratch", "size": 96, "batch": 4, "device": "cpu"}


def make_interrupt_callback(step, signal_number=signal.SIGINT):
    """Return an `on_step` callback that raises a signal after `step`. The trainer's own handler receives it."""

    def interrupt(event):
        if event.step == step:
            signal.raise_signal(signal_number)

    return interrupt


def read_run_checkpoint(directory):
    return read_checkpoint(directory / "checkpoint.safetensors")


def assert_equal_checkpoints(expected_directory, actual_directory):
    expected = load_file(expected_directory / "checkpoint.safetensors")
    actual = load_file(actual_directory / "checkpoint.safetensors")
    # OpenVINO, which other tests run, makes a thread flush denormal numbers to 0.
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-30)
    averaged_names = [name for name in actual if name.startswith("average/") and name.endswith("weight")]
    assert any(not torch.equal(actual[name], actual[name.replace("average/", "live/")]) for name in averaged_names)
