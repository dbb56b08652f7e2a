"""`train` and `pretrain`: the functions behind the commands of those names."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from lookonce.core.errors import UsageError
from lookonce.core.model_registry import HasResolvedModel, ResolvedModel
from lookonce.training.config import AugmentationConfig, TrainingConfig, override_config
from lookonce.training.detection import DetectionTask
from lookonce.training.pretraining import ClassificationTask
from lookonce.training.runner import TrainingResult, run_task
from lookonce.training.trainer import StepCallback

__all__ = ["TrainingResult", "pretrain", "train"]

type PathLike = str | os.PathLike[str]


def train(
    data: PathLike | Sequence[PathLike] | TrainingConfig,
    out: PathLike,
    *,
    model: PathLike | HasResolvedModel | None = None,
    val: PathLike | None = None,
    split: str | None = None,
    epochs: int | None = None,
    images: int | None = None,
    minutes: float | None = None,
    early_stop: int | None = None,
    size: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    seed: int | None = None,
    preset: str | None = None,
    backbone: PathLike | HasResolvedModel | None = None,
    teacher: PathLike | HasResolvedModel | None = None,
    batch_norm: bool | None = None,
    keep_classes: bool | None = None,
    flip: bool | None = None,
    augmentation: AugmentationConfig | None = None,
    compile: bool | None = None,
    resume: bool = False,
    device: str | None = None,
    started: float | None = None,
    on_step: StepCallback | None = None,
) -> TrainingResult:
    """Train a detector, and write its best and last models, metrics.csv and report.html into `out`.

    An argument that is None takes its default, or in a resumed run its saved value.

    Args:
        data: One or more datasets. Their classes are joined by name. Or a TrainingConfig, whose fields the other
            arguments override.
        out: The run's directory. It must be new or empty, unless `resume` is set.
        model: The trained model to start from, or an architecture's name. Default: the default model.
        val: The validation data. Default: each dataset's val split, or a part that is held out.
        split: The split to train on. Default: train, else trainval.
        epochs: The length of the run, in passes over the data. Default: from the size of the data.
        images: Instead of `epochs`, the number of images to train on, over all processes.
        minutes: Instead of `epochs`, the duration of the run, over all restarts.
        early_stop: Validate after each epoch, and stop after this many without improvement.
        size: The network's input size. Default: the model's, or a larger one if many objects are small.
        batch: The number of images in a step, in each process.
        rate: The peak learning rate.
        seed: Seeds the initial weights, the order of the images and the augmentation. Default: 0.
        preset: "long" or "scratch" for a dense model's long run, from trained or from random weights; "paper" for
            YOLOv1's recipe.
        backbone: A run of `pretrain`, or another model, whose first layers initialize the architecture `model`.
        teacher: A dense model whose output is a second target.
        batch_norm: Add batch normalization to the paper's convolutions.
        keep_classes: True keeps every class of `model` unchanged, and trains only the classifiers of the new ones.
            False trains every layer. Default: keep the data's known classes if one of them has no box.
        flip: Whether to flip images horizontally. Default: True.
        augmentation: The strength of the other augmentations.
        compile: Whether to use torch.compile. Default: in long runs of the preset "scratch".
        resume: Continue the run in `out`, if there is one.
        device: "cpu", "cuda", "cuda:1" or "mps". Default: the fastest.
        started: The time.monotonic() from which `minutes` count. Default: now.
        on_step: Called after each step, in every process.

    Raises:
        UsageError: An argument is invalid, `out` is in use, or a resumed run's data or settings have changed.
        InputError: A dataset, a model or the checkpoint cannot be read, or a file cannot be written.
        LookonceError: Training diverged.
        KeyboardInterrupt: SIGINT or SIGTERM arrived. The checkpoint is saved first.
    """
    config = TrainingConfig(
        data=_convert_paths(data.data if isinstance(data, TrainingConfig) else data),
        model=_convert_model("model", model),
        val=None if val is None else _convert_path("val", val),
        split=split,
        epochs=epochs,
        images=images,
        minutes=minutes,
        early_stop=early_stop,
        size=size,
        batch=batch,
        rate=rate,
        seed=seed,
        preset=preset,
        backbone=_convert_model("backbone", backbone),
        teacher=_convert_model("teacher", teacher),
        batch_norm=batch_norm,
        keep_classes=keep_classes,
        flip=flip,
        augmentation=augmentation,
        compile=compile,
    )
    if isinstance(data, TrainingConfig):
        config = override_config(data, config)
    return run_task(
        DetectionTask,
        config,
        Path(_convert_path("out", out)),
        resume=resume,
        device=device,
        start_time=started,
        on_step=on_step,
    )


def pretrain(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    model: str | None = None,
    epochs: int | None = None,
    images: int | None = None,
    minutes: float | None = None,
    early_stop: int | None = None,
    size: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    seed: int | None = None,
    batch_norm: bool | None = None,
    flip: bool | None = None,
    resume: bool = False,
    device: str | None = None,
    started: float | None = None,
    on_step: StepCallback | None = None,
) -> TrainingResult:
    """Train the first layers of "yolov1" (the default `model`) or "fast-yolo" as a classifier.

    Each directory of `data` holds one directory of images for each class, under train/ and val/ or directly.
    The other arguments and the errors are those of `train`.
    """
    config = TrainingConfig(
        data=_convert_paths(data),
        model=model,
        epochs=epochs,
        images=images,
        minutes=minutes,
        early_stop=early_stop,
        size=size,
        batch=batch,
        rate=rate,
        seed=seed,
        batch_norm=batch_norm,
        flip=flip,
    )
    return run_task(
        ClassificationTask,
        config,
        Path(_convert_path("out", out)),
        resume=resume,
        device=device,
        start_time=started,
        on_step=on_step,
    )


def _convert_paths(paths: object) -> list[str]:
    is_collection = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    return [_convert_path("data", path) for path in (paths if is_collection else [paths])]  # type: ignore[attr-defined]


def _convert_path(parameter: str, path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"`{parameter}` must be a path, got {type(path).__name__}")
    return os.fspath(path)


def _convert_model(parameter: str, model: object) -> str | None:
    """Return the name or the path of a model, a training or export result, or a Detector."""
    model = getattr(model, "resolved_model", model)
    if isinstance(model, ResolvedModel):
        return model.name
    return None if model is None else _convert_path(parameter, model)
