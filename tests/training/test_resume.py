import shutil
import signal
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.torch import load_file

from lookonce import Detector, LookonceError, train
from lookonce.training import recipe, trainer
from lookonce.training.detection import DetectionTask
from tests.helpers import CLI_COMMAND, snapshot_directory, write_blank_image, write_test_file
from tests.training.support import (
    QUICK_FLAGS,
    QUICK_OPTIONS,
    SCRATCH_OPTIONS,
    assert_equal_checkpoints,
    make_interrupt_callback,
    read_run_checkpoint,
)


@pytest.fixture
def copied_run(reference_run, tmp_path):
    return shutil.copytree(reference_run, tmp_path / "run")


def test_an_interrupted_run_resumes_to_the_same_weights(run_cli, shapes_dataset, reference_run, tmp_path, skip_export):
    for step, signal_number in ((2, signal.SIGINT), (7, signal.SIGTERM)):
        with pytest.raises(KeyboardInterrupt):
            callback = make_interrupt_callback(step, signal_number)
            train(shapes_dataset, tmp_path, **QUICK_OPTIONS, resume=True, on_step=callback)
        assert read_run_checkpoint(tmp_path).tensors["steps"] == step
    assert run_cli("train", shapes_dataset, "--out", tmp_path, "--resume").exit_code == 0
    assert_equal_checkpoints(reference_run, tmp_path)


def test_a_run_killed_during_a_save_resumes_to_the_same_weights(shapes_dataset, reference_run, tmp_path, skip_export):
    with subprocess.Popen([*CLI_COMMAND, "train", shapes_dataset, "--out", tmp_path, *QUICK_FLAGS]) as process:
        while not ((tmp_path / "checkpoint.safetensors").exists() and any(tmp_path.glob(".*.partial"))):
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    write_test_file(tmp_path / "thesis.partial", "the user's file")
    train(shapes_dataset, tmp_path, resume=True, device="cpu")
    assert_equal_checkpoints(reference_run, tmp_path)
    assert (tmp_path / "best.safetensors").exists()
    assert not any(tmp_path.glob(".*"))
    assert (tmp_path / "thesis.partial").read_text() == "the user's file"


def test_a_scratch_run_grows_its_input_and_resumes_with_its_stored_recipe(
    shapes_dataset, tmp_path, monkeypatch, skip_export
):
    events = []
    train(shapes_dataset, tmp_path / "expected", **SCRATCH_OPTIONS, images=22, on_step=events.append)
    assert [event.batch.pixels.shape[1] for event in events] == [64] * 5 + [96]
    assert events[-1].images_seen == 24

    with pytest.raises(KeyboardInterrupt):
        train(shapes_dataset, tmp_path / "actual", **SCRATCH_OPTIONS, images=22, on_step=make_interrupt_callback(4))
    monkeypatch.setattr(recipe, "SCRATCH", recipe.FINE_TUNING)
    train(shapes_dataset, tmp_path / "actual", resume=True, device="cpu")
    assert_equal_checkpoints(tmp_path / "expected", tmp_path / "actual")
    assert any(name.endswith("/momentum_buffer") for name in read_run_checkpoint(tmp_path / "actual").tensors)


def test_a_schedule_in_minutes_holds_across_restarts(shapes_dataset, tmp_path, monkeypatch, skip_export):
    """On a simulated clock, the setup takes 30 seconds, a step 10 and a validation 5."""
    clock = SimpleNamespace(seconds=1000.0)
    monkeypatch.setattr("lookonce.training.schedule.time", SimpleNamespace(monotonic=lambda: clock.seconds))
    validate_network = DetectionTask.validate_network

    def validate_slowly(*arguments):
        clock.seconds += 5
        return validate_network(*arguments)

    def run_with_restarts(directory, interrupted_steps):
        progress_values = []

        def record_step(event):
            clock.seconds += 10
            progress_values.append(event.progress)
            if event.step in interrupted_steps:
                signal.raise_signal(signal.SIGINT)

        options = QUICK_OPTIONS | {"epochs": None, "minutes": 3, "resume": True, "on_step": record_step}
        for _ in interrupted_steps:
            with pytest.raises(KeyboardInterrupt):
                train(shapes_dataset, directory, **options, started=clock.seconds - 30)
        train(shapes_dataset, directory, **options, started=clock.seconds - 30)
        return progress_values

    monkeypatch.setattr(DetectionTask, "validate_network", validate_slowly)
    expected = run_with_restarts(tmp_path / "uninterrupted", [])
    assert 30 + clock.seconds - 1000 == pytest.approx(180, abs=10)
    assert expected[-1] > 0.9
    assert run_with_restarts(tmp_path / "restarted", [1, 6, 9]) == pytest.approx(expected)


def test_a_finished_run_needs_a_larger_total(run_cli, shapes_dataset, copied_run, skip_export):
    files = snapshot_directory(copied_run)
    command = ("train", shapes_dataset, "--out", copied_run, "--resume")
    result = run_cli(*command, "--minutes", 0.001)
    assert result.exit_code == 2
    assert "--minutes is the total" in result.stderr
    assert snapshot_directory(copied_run) == files

    result = run_cli(*command)
    assert result.exit_code == 0
    assert "already finished" in result.stderr
    assert run_cli(*command, "--epochs", 5).exit_code == 0
    assert read_run_checkpoint(copied_run).tensors["steps"] == 15


def test_best_onnx_is_never_stale(shapes_dataset, copied_run, monkeypatch):
    """The latest model is made the best. A process may be killed at any step, or stopped at one."""
    monkeypatch.setattr(trainer, "find_best_row", lambda rows: rows[-1])
    old_weights = (copied_run / "best.safetensors").read_bytes()
    interrupt = make_interrupt_callback(17)

    def check_step(event):
        if event.step == 17:
            assert (copied_run / "best.safetensors").read_bytes() != old_weights
            assert not (copied_run / "best.onnx").exists()
        interrupt(event)

    with pytest.raises(KeyboardInterrupt):
        train(shapes_dataset, copied_run, resume=True, epochs=8, on_step=check_step)
    expected, actual = (
        Detector(copied_run / name, score=0.001, precision="float32")(shapes_dataset / "images/val/0.jpg")
        for name in ("best.safetensors", "best.onnx")
    )
    assert len(expected) > 0
    assert np.allclose(actual.scores[:3], expected.scores[:3], atol=1e-3)


@pytest.mark.parametrize("changed_file", [None, "images/train/3.jpg", "labels/train/3.txt", "images/val/1.jpg"])
def test_the_data_may_move_but_not_change(shapes_dataset, copied_run, tmp_path, changed_file, skip_export):
    data = shutil.copytree(shapes_dataset, tmp_path / "moved")
    if changed_file is None:
        assert train(data, copied_run, resume=True, epochs=5).history[-1]["epoch"] == 5
        return
    if changed_file.endswith(".jpg"):
        write_blank_image(data / changed_file, (96, 96))
    else:
        write_test_file(data / changed_file, "1 0.5 0.5 0.2 0.2")
    with pytest.raises(LookonceError, match="the data has changed"):
        train(data, copied_run, resume=True, epochs=5)


def test_settings_cannot_change(run_cli, shapes_dataset, copied_run):
    for flags, message in ((["--batch", 2], "--batch cannot change"), (["--no-flip"], "--no-flip cannot change")):
        result = run_cli("train", shapes_dataset, "--out", copied_run, "--resume", "--seed", 0, *flags)
        assert result.exit_code == 2
        assert message in result.stderr


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "settings.json"])
def test_a_truncated_file_is_named(run_cli, shapes_dataset, copied_run, name):
    write_test_file(copied_run / name, (copied_run / name).read_bytes()[:100])
    result = run_cli("train", shapes_dataset, "--out", copied_run, "--resume")
    assert result.exit_code == 1
    assert name in result.stderr


def test_a_full_disk_keeps_the_previous_checkpoint(run_cli, shapes_dataset, tmp_path, monkeypatch):
    from lookonce.models.serialization import save_file

    def save_until_disk_is_full(tensors, path, metadata):
        if (tmp_path / "checkpoint.safetensors").exists() and "history" in metadata:
            path.write_bytes(b"incomplete")
            raise OSError(28, "No space left on device")
        save_file(tensors, path, metadata)

    monkeypatch.setattr("lookonce.models.serialization.save_file", save_until_disk_is_full)
    result = run_cli("train", shapes_dataset, "--out", tmp_path, *QUICK_FLAGS)
    assert result.exit_code == 1
    assert "checkpoint.safetensors: cannot be written: No space" in result.stderr
    assert load_file(tmp_path / "checkpoint.safetensors")["steps"] == 3
