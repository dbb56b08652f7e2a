"""Parses a Darknet config into a list of layers, and checks every size before any memory is allocated."""

import math
from dataclasses import dataclass, field
from typing import NoReturn

from lookonce.core.errors import InputError
from lookonce.core.metadata import MAX_BOXES_PER_CELL, MAX_CLASSES, MAX_GRID_SIZE, MAX_SIZE

MAX_LAYERS = 500
MAX_PARAMETERS = 500_000_000  # an ONNX file holds at most 2 GB
MAX_LAYER_VALUES = 500_000_000  # in one layer's output, or in its unfolded input

_SECTION_ALIASES = {"network": "net", "conv": "convolutional", "max": "maxpool", "conn": "connected"}
_ACTIVATIONS = ("leaky", "linear", "relu", "logistic")
# The supported integer options, with Darknet's defaults. -1 means that the default depends on other options.
_OPTION_DEFAULTS = {
    "net": {"height": 0, "width": 0, "channels": 0},
    "convolutional": {"filters": 1, "size": 1, "stride": 1, "pad": 0, "padding": 0, "batch_normalize": 0},
    "local": {"filters": 1, "size": 1, "stride": 1, "pad": 0},
    "connected": {"output": 1, "batch_normalize": 0},
    "maxpool": {"size": -1, "stride": 1, "padding": -1},
    "dropout": {},
    "crop": {"crop_height": 1, "crop_width": 1, "noadjust": 0},
    "detection": {"classes": 1, "coords": 1, "num": 1, "side": 7, "softmax": 0, "sqrt": 0},
}
# Options that affect only Darknet's training, and are ignored.
_TRAINING_OPTIONS = {
    "net": "batch subdivisions momentum decay learning_rate policy steps scales step scale max_batches burn_in power "
    "gamma saturation exposure hue angle aspect max_crop min_crop max_ratio min_ratio adam B1 B2 eps random center",
    "crop": "flip angle saturation exposure shift",
    "detection": "rescore jitter object_scale noobject_scale class_scale coord_scale forced random max",
}
_NO_OP_VALUES = {"groups": "1", "binary": "0", "xnor": "0", "flipped": "0", "reorg": "0"}
_OPTIONS_ALLOWING_ZERO = {"pad", "padding", "batch_normalize", "noadjust", "softmax", "sqrt"}

type Shape = tuple[int, int, int]  # channels, height, width


@dataclass
class Section:
    """One section of a config. Index it by an integer option's name."""

    kind: str
    location: str  # file:line
    options: dict[str, int]
    option_locations: dict[str, str] = field(default_factory=dict)
    activation: str = "logistic"
    dropout: float = 0.5
    input_shape: Shape = (0, 0, 0)
    output_shape: Shape = (0, 0, 0)
    parameter_count: int = 0  # float32 values in the weights file

    def __getitem__(self, option: str) -> int:
        return self.options[option]

    @property
    def has_batch_norm(self) -> bool:
        return bool(self.options.get("batch_normalize"))

    def raise_error(self, reason: str, option: str = "") -> NoReturn:
        """Raise an InputError at the line of `option`, or else of the section header."""
        raise InputError(self.option_locations.get(option, self.location), f"[{self.kind}] {reason}")


@dataclass(frozen=True)
class DarknetConfig:
    size: int  # the input side, in pixels
    layers: list[Section]
    detection: Section


def parse_config(text: str, location: object, class_count: int | None = None) -> DarknetConfig:
    """Parse and validate the config `text` of the file `location`. `class_count` resizes the last layer.

    Raises:
        InputError: A section or an option is unsupported, the shapes are inconsistent, or a limit is exceeded.
    """
    sections = _parse_sections(text, location)
    if len(sections) < 3 or sections[0].kind != "net" or sections[-1].kind != "detection":
        raise InputError(location, "a YOLOv1 config starts with [net] and ends with [detection], with layers between")
    net, *layers, detection = sections
    if net["channels"] != 3 or net["width"] != net["height"] or not 0 < net["width"] <= MAX_SIZE:
        net.raise_error(f"needs channels=3, and equal width and height of at most {MAX_SIZE}", "width")
    for option, required_value in (("coords", 4), ("sqrt", 1)):
        if detection[option] != required_value:
            detection.raise_error(f"{option}={detection[option]} is not supported; it must be {required_value}", option)
    for option, maximum in (("side", MAX_GRID_SIZE), ("num", MAX_BOXES_PER_CELL), ("classes", MAX_CLASSES)):
        if detection[option] > maximum:
            detection.raise_error(f"{option}={detection[option]} exceeds the limit of {maximum}", option)

    output_count = detection["side"] ** 2 * (5 * detection["num"] + (class_count or detection["classes"]))
    if class_count not in (None, detection["classes"]):
        if layers[-1].kind != "connected" or layers[-1].has_batch_norm:
            layers[-1].raise_error("changing the class count needs a last layer [connected], without batch norm")
        layers[-1].options["output"] = output_count

    shape = (3, net["height"], net["width"])
    parameter_count = 0
    for layer in layers:
        _infer_shapes(layer, shape)
        shape = layer.output_shape
        parameter_count += layer.parameter_count
        if parameter_count > MAX_PARAMETERS:
            layer.raise_error(f"brings the total to {parameter_count:,} weights, over the limit of {MAX_PARAMETERS:,}")
    if math.prod(shape) != output_count:
        detection.raise_error(f"needs {output_count} inputs, but the previous layer has {math.prod(shape)} outputs")
    return DarknetConfig(net["width"], layers, detection)


def _parse_sections(text: str, file_location: object) -> list[Section]:
    sections: list[Section] = []
    for line_number, raw_line in enumerate(text.splitlines(), 1):
        line = "".join(raw_line.partition("#")[0].split())
        location = f"{file_location}:{line_number}"
        if not line or line.startswith(";"):
            continue
        if line.startswith("["):
            kind = _SECTION_ALIASES.get(line.strip("[]"), line.strip("[]"))
            if kind not in _OPTION_DEFAULTS:
                supported_kinds = ", ".join(_OPTION_DEFAULTS)
                raise InputError(location, f"section {line[:40]} is not supported; YOLOv1 uses {supported_kinds}")
            if len(sections) > MAX_LAYERS:
                raise InputError(location, f"exceeds the limit of {MAX_LAYERS} layers")
            sections.append(Section(kind, location, dict(_OPTION_DEFAULTS[kind])))
        elif sections and "=" in line:
            option, value = line.split("=", 1)
            _set_option(sections[-1], option, value, location)
        else:
            raise InputError(location, f"expected [section] or option=value, got {line[:40]!r}")
    return sections


def _set_option(section: Section, option: str, value: str, location: str) -> None:
    if option in section.option_locations:  # Darknet also uses the first occurrence
        return
    section.option_locations[option] = location
    try:
        if option in section.options:
            section.options[option] = int(value)
            minimum = 0 if option in _OPTIONS_ALLOWING_ZERO else 1
            is_valid = minimum <= section[option] < 2**31
        elif option == "activation" and section.kind in ("convolutional", "local", "connected"):
            section.activation = value
            is_valid = value in _ACTIVATIONS
        elif option == "probability" and section.kind == "dropout":
            section.dropout = float(value)
            is_valid = 0 <= section.dropout <= 1
        else:
            is_valid = option in _TRAINING_OPTIONS.get(section.kind, "").split() or _NO_OP_VALUES.get(option) == value
    except ValueError:
        is_valid = False
    if not is_valid:
        section.raise_error(f"{option[:40]}={value[:40]} is not supported", option)


def _infer_shapes(layer: Section, input_shape: Shape) -> None:
    """Set the layer's padding, shapes and parameter count."""
    layer.input_shape = layer.output_shape = input_shape
    channels, input_side, _ = input_shape
    norm_parameter_count = 3 * layer.has_batch_norm  # per output channel: scale, mean and variance
    unfolded_count = 0
    if layer.kind in ("net", "detection"):
        layer.raise_error("is not allowed between the first and the last section")
    elif layer.kind == "connected":
        layer.output_shape = (layer["output"], 1, 1)
        layer.parameter_count = layer["output"] * (1 + math.prod(input_shape) + norm_parameter_count)
    elif layer.kind == "crop":
        if layer["crop_width"] != layer["crop_height"] or layer["crop_width"] > input_side:
            layer.raise_error("must be square, and no larger than its input", "crop_width")
        layer.output_shape = (channels, layer["crop_height"], layer["crop_width"])
    elif layer.kind != "dropout":
        padded_side = input_side + _resolve_padding(layer)
        if padded_side < layer["size"]:
            layer.raise_error(f"size={layer['size']} is larger than its input", "size")
        output_side = (padded_side - layer["size"]) // layer["stride"] + 1
        filters = layer.options.get("filters", channels)
        layer.output_shape = (filters, output_side, output_side)
        fan_in = channels * layer["size"] ** 2
        unfolded_count = max(fan_in * output_side**2, channels * padded_side**2)
        if layer.kind == "convolutional":
            layer.parameter_count = filters * (1 + fan_in + norm_parameter_count)
        elif layer.kind == "local":
            layer.parameter_count = filters * (1 + fan_in) * output_side**2
    if max(unfolded_count, math.prod(layer.output_shape)) > MAX_LAYER_VALUES:
        layer.raise_error(f"exceeds the limit of {MAX_LAYER_VALUES:,} values per layer")


def _resolve_padding(layer: Section) -> int:
    """Apply Darknet's defaults to the layer's options, and return the sum of the padding on both sides."""
    options = layer.options
    if layer.kind == "maxpool":
        options["size"] = layer["stride"] if layer["size"] < 0 else layer["size"]
        options["padding"] = layer["size"] - 1 if layer["padding"] < 0 else layer["padding"]
        if layer["padding"] > 2 * (layer["size"] - 1):
            layer.raise_error(f"padding={layer['padding']} is too large for size={layer['size']}", "padding")
        return layer["padding"]
    if layer.kind == "local" and layer["pad"] and (layer["pad"], layer["size"]) != (1, 3):
        layer.raise_error("supports padding only as pad=1 with size=3; Darknet miscalculates other values", "pad")
    options["padding"] = layer["size"] // 2 if layer["pad"] else options.get("padding", 0)
    return 2 * layer["padding"]
