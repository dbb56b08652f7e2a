"""The registry of model names, and the resolution of a `model` argument to files. It does not import torch."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol

from lookonce.core.errors import InputError, UsageError

WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "weights"
ONNX_SUFFIX = ".onnx"
SAFETENSORS_SUFFIX = ".safetensors"
RUN_INT8_SUFFIX = ".auto-int8.onnx"  # a name that no export of the user's is likely to have
EXEMPLARS_SUFFIX = ".exemplars"
DEFAULT_MODEL = "dense-n"


@dataclass(frozen=True)
class ModelSpec:
    """What is known about a model name without opening a file.

    Attributes:
        name: The architecture's name, and the stem of its bundled files.
        family: Determines the output format and the loss.
        network_class: The Network subclass, as "module:class" relative to `lookonce.models`.
        variant: Selects the layer widths within that class.
        timm_backbone: The timm model that is its backbone, if any.
        fully_connected: Whether it ends in YOLOv1's large fully connected layers.
        has_batch_norm_option: Whether `NetworkOptions.batch_norm` applies to it.
        is_bundled: Whether the package has weights under this name. Their metadata names their architecture.
        has_int8: Whether the package also has a quantized file.
        prefers_int8: Whether that file is much faster than float in every CPU runtime, and not only in OpenVINO.
    """

    name: str
    family: Literal["dense", "yolov1"]
    network_class: str
    variant: str = ""
    timm_backbone: str | None = None
    fully_connected: bool = False
    has_batch_norm_option: bool = False
    is_bundled: bool = False
    has_int8: bool = False
    prefers_int8: bool = False


_MOBILENET = "mobilenetv4_conv_small.e2400_r224_in1k"
_DENSE_N = ModelSpec("dense-n", "dense", "dense.network:Dense", "n", _MOBILENET, is_bundled=True, has_int8=True)
_SPECS = (
    _DENSE_N,
    replace(_DENSE_N, name="dense-n-coco"),
    ModelSpec("dense-l", "dense", "dense.network:Dense", "l", "resnet50.a1_in1k"),
    ModelSpec("dense2-n", "dense", "dense.dense2:Dense2", "n", prefers_int8=True),
    ModelSpec("dense2-s", "dense", "dense.dense2:Dense2", "s", prefers_int8=True),
    ModelSpec("yolov1", "yolov1", "yolov1.networks:YoloV1", fully_connected=True, has_batch_norm_option=True),
    ModelSpec("fast-yolo", "yolov1", "yolov1.networks:FastYolo", fully_connected=True, has_batch_norm_option=True),
    ModelSpec("yolov1-lite", "yolov1", "yolov1.variants:YoloV1Lite", timm_backbone=_MOBILENET, is_bundled=True),
    ModelSpec("yolov1-dense2-n", "yolov1", "yolov1.variants:YoloV1Small", "n"),
)
MODEL_SPECS = {spec.name: spec for spec in _SPECS}
BUNDLED_MODELS = tuple(spec.name for spec in _SPECS if spec.is_bundled)

# An imported network, which its config defines. It cannot be selected by name.
DARKNET_SPEC = ModelSpec("darknet", "yolov1", "darknet.network:DarknetNetwork", fully_connected=True)
# Each name is a prefix, which the name of a timm model follows.
_TIMM_SPECS = (
    ModelSpec("dense-", "dense", "dense.network:Dense"),
    ModelSpec("yolov1-", "yolov1", "yolov1.variants:YoloV1Timm", fully_connected=True, has_batch_norm_option=True),
)


@dataclass(frozen=True)
class ResolvedModel:
    """The files of one model. At least one of `onnx_path` and `safetensors_path` is set.

    Attributes:
        name: The name or path as the caller gave it.
        int8_path: The quantized alternative to `onnx_path`.
        prefers_int8: As in `ModelSpec`.
    """

    name: str
    onnx_path: Path | None = None
    safetensors_path: Path | None = None
    int8_path: Path | None = None
    prefers_int8: bool = False
    is_bundled: bool = False

    def __str__(self) -> str:
        return self.name


class HasResolvedModel(Protocol):
    """A Detector, which this package cannot import."""

    resolved_model: ResolvedModel


type ModelLike = str | os.PathLike[str] | ResolvedModel


def get_model_spec(architecture: str) -> ModelSpec:
    """Return the spec of a registered name, or of "dense-<timm name>" or "yolov1-<timm name>".

    Raises:
        UsageError: The name has none of these forms.
    """
    if spec := _find_model_spec(architecture):
        return spec
    names = [*MODEL_SPECS, *(f"{spec.name}<timm name>" for spec in _TIMM_SPECS)]
    raise UsageError(f"unknown model {architecture!r}; the models are {', '.join(names)}")


def _find_model_spec(architecture: str) -> ModelSpec | None:
    if architecture == DARKNET_SPEC.name:
        return DARKNET_SPEC
    if architecture in MODEL_SPECS:
        return MODEL_SPECS[architecture]
    for spec in _TIMM_SPECS:
        if architecture.startswith(spec.name):
            return replace(spec, name=architecture, timm_backbone=architecture.removeprefix(spec.name))
    return None


def is_architecture_name(model: ModelLike) -> bool:
    """Return whether `model` is a model name, as opposed to a path.

    A bundled name has priority over a directory of the same name, which can be given as "./dense-n".
    """
    if not isinstance(model, str) or model.endswith((ONNX_SUFFIX, SAFETENSORS_SUFFIX)) or Path(model).name != model:
        return False
    return model in BUNDLED_MODELS or (
        _find_model_spec(model) not in (None, DARKNET_SPEC) and not os.path.exists(model)
    )


def resolve_model(model: ModelLike | HasResolvedModel) -> ResolvedModel:
    """Return the files of a bundled name, a model file, a training run's directory or a Detector.

    Raises:
        InputError: There is no such model, or the file is neither ONNX nor safetensors.
        UsageError: `model` is neither a string nor a path.
    """
    model = getattr(model, "resolved_model", model)
    if isinstance(model, ResolvedModel):
        return model
    if not isinstance(model, str | os.PathLike):
        raise UsageError(f"`model` must be a name or a path, got {type(model).__name__}")
    name = os.fspath(model)
    if model in BUNDLED_MODELS:
        return get_bundled_files(MODEL_SPECS[name])
    bundled_names = ", ".join(BUNDLED_MODELS)
    if is_architecture_name(model):
        raise InputError(name, f"no such model. The bundled models are {bundled_names}; train any other first")
    if os.path.isdir(name):
        return _resolve_directory(name)
    if not os.path.isfile(name):
        raise InputError(name, f"no such model file. The bundled models are {bundled_names}")
    path = Path(name)
    if path.suffix.lower() == ONNX_SUFFIX:
        return ResolvedModel(name, onnx_path=path)
    if path.suffix.lower() == SAFETENSORS_SUFFIX:
        return ResolvedModel(name, safetensors_path=path)
    raise InputError(name, "a model file ends in .onnx or .safetensors; pickled models (.pt) are never opened")


def get_bundled_files(spec: ModelSpec) -> ResolvedModel:
    """Return the paths of the package's files for `spec`."""
    return ResolvedModel(
        spec.name,
        onnx_path=WEIGHTS_DIRECTORY / f"{spec.name}{ONNX_SUFFIX}",
        safetensors_path=WEIGHTS_DIRECTORY / f"{spec.name}{SAFETENSORS_SUFFIX}",
        int8_path=WEIGHTS_DIRECTORY / f"{spec.name}-int8{ONNX_SUFFIX}" if spec.has_int8 else None,
        prefers_int8=spec.prefers_int8,
        is_bundled=True,
    )


def _resolve_directory(directory: str) -> ResolvedModel:
    # "last" is a separate group, so that last.onnx is never paired with best.safetensors.
    for stems in (("best", "model"), ("last",)):
        onnx_path, safetensors_path, int8_path = (
            next(filter(os.path.isfile, (Path(directory, stem + suffix) for stem in stems)), None)
            for suffix in (ONNX_SUFFIX, SAFETENSORS_SUFFIX, RUN_INT8_SUFFIX)
        )
        if onnx_path or safetensors_path:
            return ResolvedModel(directory, onnx_path, safetensors_path, int8_path)
    raise InputError(directory, "this directory contains no model (best, model or last, as .onnx or .safetensors)")
