"""A detector's initial weights and its input size."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lookonce.core.boxes import compute_area
from lookonce.core.errors import InputError, UsageError
from lookonce.core.metadata import ModelMetadata, round_input_size
from lookonce.core.model_registry import (
    BUNDLED_MODELS,
    DEFAULT_MODEL,
    get_model_spec,
    is_architecture_name,
    resolve_model,
)
from lookonce.core.sampling import select_evenly
from lookonce.core.text import format_truncated_list
from lookonce.datasets.dataset import Sample
from lookonce.models.base import Network
from lookonce.models.factory import build, build_from_metadata
from lookonce.models.serialization import load_model, read_tensors
from lookonce.models.transfer import transfer_weights
from lookonce.training.config import TrainingConfig

CLASSIFIER_SUFFIX = "-classifier"
BACKBONE_PREFIXES = ("features.", "backbone.", "top5.")
SMALL_OBJECT_SIZE = 16  # input pixels: two cells of the finest grid
MAX_AUTOMATIC_SIZE = 640
SIZE_SAMPLE_COUNT = 2000  # images from which the object sizes are estimated

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InitialModel:
    """The start of a new run."""

    network: Network
    size: int  # the input size that its weights were trained at
    known_classes: list[str]  # those of the run's classes whose weights it kept
    path: Path | None = None  # the file of its weights
    source_classes: tuple[str, ...] = ()  # those of the model at `path`
    has_int8: bool = False  # whether that model has a quantized file


def read_initial_classes(config: TrainingConfig) -> tuple[str, ...]:
    """Return the classes of the model that `config` starts from. Raises UsageError if that has no trained classes."""
    if not _starts_from_trained_model(config):
        raise UsageError("`keep_classes=True` needs a trained `model`, without `backbone` or `preset='scratch'`")
    return load_model(config.model or DEFAULT_MODEL)[1].classes


def _starts_from_trained_model(config: TrainingConfig) -> bool:
    model = config.model or DEFAULT_MODEL
    is_bundled = model in BUNDLED_MODELS and config.preset != "scratch"
    return not config.backbone and (is_bundled or not is_architecture_name(model))


def create_initial_model(config: TrainingConfig, class_names: list[str]) -> InitialModel:
    """Create the network for `class_names` that `config.model`, `config.backbone` and `config.preset` describe.

    Raises:
        UsageError: The settings do not apply to the model.
        InputError: A model file is unreadable or does not fit.
    """
    model = config.model or DEFAULT_MODEL
    batch_norm = bool(config.batch_norm)
    if batch_norm and not (is_architecture_name(model) and get_model_spec(model).has_batch_norm_option):
        raise UsageError(f"`batch_norm=True` is for yolov1, fast-yolo and yolov1-<timm name>, not {model}")
    if config.backbone:
        network = _build_on_backbone(model, config.backbone, len(class_names), batch_norm)
    elif not _starts_from_trained_model(config):
        network = build(model, len(class_names), pretrained=config.preset != "scratch", batch_norm=batch_norm)
    else:
        resolved_model = resolve_model(model)
        source_network, metadata = load_model(resolved_model)
        network = build_from_metadata(metadata, len(class_names))
        known_classes = transfer_weights(source_network, metadata.classes, network, class_names)
        suffix = f", which already knows {format_truncated_list(known_classes, 6)}" if known_classes else ""
        log.info("starting from %s%s", model, suffix)
        path = resolved_model.safetensors_path
        return InitialModel(
            network, metadata.size, known_classes, path, metadata.classes, bool(resolved_model.int8_path)
        )
    return InitialModel(network, network.size, [])


def _build_on_backbone(model: str, backbone: str, class_count: int, batch_norm: bool) -> Network:
    """Build `model` with the first layers of a classifier from `pretrain`, or of another detector."""
    if not is_architecture_name(model):
        raise UsageError(f"with `backbone`, `model` must be an architecture's name such as yolov1, got {model}")
    path = resolve_model(backbone).safetensors_path
    if path is None:
        raise InputError(backbone, "`backbone` needs a .safetensors file; an ONNX file can only be run")
    weights, properties = read_tensors(path)
    metadata = ModelMetadata.from_properties(properties, path)
    network = build(model, class_count, batch_norm=batch_norm or metadata.options.batch_norm)
    shapes = {name: value.shape for name, value in network.state_dict().items() if name.startswith(BACKBONE_PREFIXES)}
    if not all(name in weights and weights[name].shape == shape for name, shape in shapes.items()):
        architecture = metadata.architecture.removesuffix(CLASSIFIER_SUFFIX)
        raise InputError(path, f"its layers do not fit {model}; they are those of `model={architecture!r}`")
    network.load_state_dict({name: weights[name] for name in shapes}, strict=False)
    return network


def select_input_size(requested_size: int | None, default_size: int, size_step: int, samples: list[Sample]) -> int:
    """Return `requested_size`, else `default_size`, or a larger size if a quarter of the objects would be small."""
    if requested_size is not None or not size_step:
        return round_input_size(requested_size, default_size, size_step)
    subset = select_evenly(samples, SIZE_SAMPLE_COUNT)
    relative_areas = np.concatenate([compute_area(sample.boxes) / (sample.width * sample.height) for sample in subset])
    if not len(relative_areas):
        return default_size
    required_size = SMALL_OBJECT_SIZE / float(np.quantile(np.sqrt(relative_areas), 0.25))
    image_size = float(np.median([max(sample.width, sample.height) for sample in subset]))  # upscaling adds no detail
    size = max(default_size, round(min(required_size, image_size, MAX_AUTOMATIC_SIZE) / size_step) * size_step)
    if size != default_size:
        log.info("many objects are small, so the input size is %d pixels instead of %d", size, default_size)
    return size
