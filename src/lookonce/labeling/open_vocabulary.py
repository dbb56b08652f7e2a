"""Open-vocabulary detectors from `transformers`, behind one interface: RGB pixels to boxes and scores before NMS."""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
import transformers
from PIL import Image

from lookonce.core.boxes import convert_cxcywh_to_xyxy
from lookonce.core.errors import InputError, UsageError, format_error_message
from lookonce.labeling.quantization import is_int8_supported, quantize_linear_layers
from lookonce.labeling.thresholds import MIN_CANDIDATE_SCORE
from lookonce.media.images import SAMPLE_IMAGE_PATH, read_image
from lookonce.models.hub import limit_hub_timeouts

OWL_MODEL_TYPES = ("owlvit", "owlv2")
# By model type, patch size and training size. Selected on PASCAL VOC trainval; other models use their training size.
DEFAULT_INPUT_SIZES = {("owlvit", 32, 768): 640}
DIGEST_STRIDE = 997  # the digest covers every Nth weight


class OpenVocabularyDetector(Protocol):
    """A model with C fixed prompts.

    Attributes:
        is_thread_safe: Whether several threads may call `predict` at once.
    """

    is_thread_safe: bool

    def predict(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map (H, W, 3) uint8 RGB to boxes (K, 4) as (x0, y0, x1, y1) in image fractions, and scores (K, C)."""


class OwlDetector:
    """OWL-ViT and OWLv2. The prompts are embedded once, and one forward pass scores all of them.

    The position embeddings are interpolated to an input of `size` x `size` pixels.
    """

    is_thread_safe = True

    @torch.inference_mode()
    def __init__(self, network: Any, processor: Any, prompts: Sequence[str], size: int, use_int8: bool) -> None:
        self._network = network
        self._input_size = {"height": size, "width": size}
        self._image_processor = processor.image_processor
        max_token_count = network.config.text_config.max_position_embeddings
        tokens = processor.tokenizer(list(prompts), padding=True, padding_side="right", return_tensors="pt")
        if (token_counts := tokens.attention_mask.sum(1)).max() > max_token_count:
            prompt = prompts[token_counts.argmax()]
            raise UsageError(f"the prompt {prompt!r} has {token_counts.max()} tokens; the limit is {max_token_count}")
        text_output = network.base_model.get_text_features(**tokens.to(network.device))
        self._prompt_embeddings = text_output.pooler_output[None]
        if use_int8:
            calibration_pixels = read_image(SAMPLE_IMAGE_PATH).pixels
            quantize_linear_layers(network.base_model.vision_model.encoder, lambda: self.predict(calibration_pixels))

    @torch.inference_mode()
    def predict(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        network = self._network
        inputs = self._image_processor(Image.fromarray(pixels), size=self._input_size, return_tensors="pt")
        feature_map, _ = network.image_embedder(inputs.pixel_values.to(network.device), interpolate_pos_encoding=True)
        features = feature_map.flatten(1, 2)
        logits, _ = network.class_predictor(features, self._prompt_embeddings)
        box_output = network.box_predictor(features, feature_map, interpolate_pos_encoding=True)
        boxes = convert_cxcywh_to_xyxy(box_output[0].cpu().numpy())
        if getattr(self._image_processor, "do_pad", False):  # OWLv2 pads to a square, at the right and the bottom
            height, width = pixels.shape[:2]
            boxes = boxes * max(width, height) / np.array([width, height, width, height], np.float32)
        return boxes, logits[0].sigmoid().cpu().numpy()


class PipelineDetector:
    """Any other model that the zero-shot-object-detection pipeline runs. It takes one forward pass per prompt."""

    is_thread_safe = False

    def __init__(self, network: Any, processor: Any, prompts: Sequence[str]) -> None:
        self._prompts = list(prompts)
        self._pipeline = transformers.ZeroShotObjectDetectionPipeline(
            model=network,
            tokenizer=processor.tokenizer,
            image_processor=processor.image_processor,
            device=network.device,
        )

    def predict(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, width = pixels.shape[:2]
        records: Any = self._pipeline(Image.fromarray(pixels), self._prompts, threshold=MIN_CANDIDATE_SCORE)
        boxes = np.zeros((len(records), 4), np.float32)
        scores = np.zeros((len(records), len(self._prompts)), np.float32)
        for index, record in enumerate(records):
            boxes[index] = [record["box"][key] for key in ("xmin", "ymin", "xmax", "ymax")]
            scores[index, self._prompts.index(record["label"])] = record["score"]
        return boxes / np.array([width, height, width, height], np.float32), scores


def load_detector(
    model: str, prompts: Sequence[str], device: torch.device, precision: str, size: int | None = None
) -> tuple[OpenVocabularyDetector, bytes]:
    """Load a model from safetensors weights, and return it with a digest of all that determines its output.

    No code from the model's repository is run.

    Args:
        model: A name on the Hugging Face Hub, or a directory written by `save_pretrained`.
        prompts: The text for each class.
        device: The device to run on.
        precision: "float32", "int8", or "auto" for int8 where it is supported.
        size: The side of an OWL model's input, in pixels. The default is from DEFAULT_INPUT_SIZES.

    Raises:
        InputError: The model cannot be loaded, or is not an open-vocabulary detector.
        UsageError: A prompt is too long, or the model does not support int8 or `size`.
    """
    limit_hub_timeouts()
    with _wrap_loading_errors(model):
        config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING:
        raise InputError(model, f"`model` must be an open-vocabulary detector, but its type is {config.model_type!r}")
    is_owl = config.model_type in OWL_MODEL_TYPES
    supports_int8 = is_owl and device.type == "cpu" and is_int8_supported()
    if precision == "int8" and not supports_int8:
        raise UsageError("`precision='int8'` needs an OWL-ViT or OWLv2 model on an x86 CPU")
    if size is not None and not is_owl:
        raise UsageError("`size` needs an OWL-ViT or OWLv2 model")
    input_size = _select_input_size(config, size) if is_owl else None
    with _wrap_loading_errors(model):
        processor = transformers.AutoProcessor.from_pretrained(model, trust_remote_code=False)
        network, loading_info = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(
            model, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    if missing_keys := loading_info["missing_keys"]:  # transformers would initialize them randomly
        raise InputError(model, f"{len(missing_keys)} weights are missing, such as {min(missing_keys)}")
    use_int8 = supports_int8 and precision != "float32"
    settings = (prompts, input_size, use_int8, processor.image_processor.to_json_string())
    digest = hashlib.sha256(ascii(settings).encode())
    for parameter in network.parameters():
        digest.update(parameter.detach().flatten()[::DIGEST_STRIDE].numpy().tobytes())
    network.to(device).eval()
    if input_size is None:
        return PipelineDetector(network, processor, prompts), digest.digest()
    return OwlDetector(network, processor, prompts, input_size, use_int8), digest.digest()


def _select_input_size(config: Any, size: int | None) -> int:
    patch_size, training_size = config.vision_config.patch_size, config.vision_config.image_size
    if size is None:
        return DEFAULT_INPUT_SIZES.get((config.model_type, patch_size, training_size), training_size)
    if size % patch_size:
        raise UsageError(f"`size` must be a multiple of the model's patch size, {patch_size}, got {size}")
    return size


@contextmanager
def _wrap_loading_errors(model: str) -> Iterator[None]:
    """Convert any exception to an InputError. Progress bars are shown only on a terminal."""
    has_progress_bar = transformers.logging.is_progress_bar_enabled()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # transformers, the Hub client and safetensors share no exception type
        origin = "this directory" if os.path.isdir(model) else "the Hugging Face Hub, and is not a directory"
        raise InputError(model, f"`model` cannot be loaded from {origin}: {format_error_message(error)}") from error
    finally:
        if has_progress_bar:
            transformers.logging.enable_progress_bar()
