"""Builds a network from its name."""

import pkgutil

import msgspec

from lookonce.core.arguments import check_integer
from lookonce.core.metadata import MAX_BOXES_PER_CELL, MAX_CLASSES, MAX_GRID_SIZE, ModelMetadata, NetworkOptions
from lookonce.core.model_registry import get_model_spec
from lookonce.models.base import Network


def build(
    name: str,
    classes: int = 20,
    *,
    pretrained: bool = False,
    S: int = 7,
    B: int = 2,
    batch_norm: bool = False,
    darknet_config: str = "",
    class_probe: bool = False,
) -> Network:
    """Return a newly initialized network, which takes (N, 3, size, size) RGB in 0..1.

    Args:
        name: A name in MODEL_SPECS, "dense-<timm name>" or "yolov1-<timm name>".
        classes: The number of classes.
        pretrained: Download ImageNet weights for a timm backbone.
        S: The side of a YOLOv1 network's grid, in cells.
        B: The number of boxes per cell of a YOLOv1 network.
        batch_norm: Add batch normalization to the convolutions of the YOLOv1 paper.
        darknet_config: The text of the config, for the name "darknet".
        class_probe: Give a dense network the classifier on its backbone that `keep_classes` trains.

    Raises:
        UsageError: The name is unknown, or a number is out of range.
    """
    spec = get_model_spec(name)
    class_count = check_integer("classes", classes, 1, MAX_CLASSES)
    grid_size = check_integer("S", S, 1, MAX_GRID_SIZE)
    boxes_per_cell = check_integer("B", B, 1, MAX_BOXES_PER_CELL)
    options = NetworkOptions(
        grid_size, boxes_per_cell, bool(batch_norm), darknet_config, True if class_probe else msgspec.UNSET
    )
    network_class = pkgutil.resolve_name(f"lookonce.models.{spec.network_class}")
    return network_class(spec, class_count, options, pretrained)


def build_from_metadata(metadata: ModelMetadata, class_count: int) -> Network:
    """Return a newly initialized network of the architecture in `metadata`, with `class_count` classes."""
    return build(metadata.architecture, class_count, **msgspec.structs.asdict(metadata.options))
