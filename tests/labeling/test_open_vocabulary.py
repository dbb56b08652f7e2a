import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image

from lookonce.core.errors import InputError, UsageError
from lookonce.labeling import open_vocabulary
from lookonce.labeling.open_vocabulary import load_detector
from lookonce.labeling.quantization import Int8Linear, is_int8_supported
from tests.helpers import CAT_PATH, read_pixels

CPU = torch.device("cpu")
PROMPTS = ["a cat", "a longer prompt"]
requires_int8 = pytest.mark.skipif(not is_int8_supported(), reason="needs an x86 CPU")


def predict_cat(directory, precision="float32", size=None):
    return load_detector(str(directory), PROMPTS, CPU, precision, size)[0].predict(read_pixels(CAT_PATH))


@pytest.mark.parametrize("family", ["OwlViT", "Owlv2"])
@pytest.mark.parametrize("size", [None, 48])
def test_output_equals_transformers_forward_pass(model_directories, family, size):
    directory = model_directories[family]
    processor = transformers.AutoProcessor.from_pretrained(directory)
    network = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(directory)
    options = {"size": {"height": size, "width": size}} if size else {}
    inputs = processor(Image.open(CAT_PATH), [PROMPTS], padding=True, return_tensors="pt", **options)
    with torch.inference_mode():
        output = network(**inputs, interpolate_pos_encoding=bool(size))
    [expected] = processor.image_processor.post_process_object_detection(output, 0, [(300, 451)])
    boxes, scores = predict_cat(directory, size=size)
    assert len(boxes) == (9 if size else 16)
    np.testing.assert_allclose(boxes * (451, 300, 451, 300), expected["boxes"], atol=0.01)
    np.testing.assert_allclose(scores, output.logits[0].sigmoid(), atol=1e-4)


def test_pipeline_detector_equals_owl_detector(model_directory, monkeypatch):
    expected_boxes, expected_scores = predict_cat(model_directory)
    monkeypatch.setattr(open_vocabulary, "OWL_MODEL_TYPES", ())
    boxes, scores = predict_cat(model_directory)
    for class_id in range(len(PROMPTS)):
        order = np.argsort(-expected_scores[:, class_id])
        rows = scores[:, class_id] > 0
        np.testing.assert_allclose(scores[rows, class_id], expected_scores[order, class_id], atol=1e-4)
        np.testing.assert_allclose(boxes[rows], expected_boxes[order], atol=1 / 299)


@requires_int8
def test_int8_model_approximates_float32(model_directory):
    for actual, expected in zip(predict_cat(model_directory, "int8"), predict_cat(model_directory), strict=True):
        assert 0 < np.abs(actual - expected).max() < 0.02


@requires_int8
@pytest.mark.parametrize("seed", range(3))
@torch.inference_mode()
def test_int8_linear_tolerates_outlier_channels_and_tokens(seed):
    torch.manual_seed(seed)
    linear = torch.nn.Linear(256, 64)
    inputs = torch.randn(200, 256)
    inputs[:, 3] *= 50
    inputs[150] *= 1000
    inputs[151] = 0
    expected = linear(inputs[100:])
    errors = (Int8Linear(linear, inputs[:100])(inputs[100:]) - expected).norm(dim=1) / expected.norm(dim=1)
    assert errors[torch.arange(100) != 51].max() < 0.05
    assert errors.isfinite().all()


def test_digest_depends_on_weights_prompts_and_size(model_directory, tmp_path):
    def compute_digest(directory, prompts=PROMPTS, size=None):
        return load_detector(str(directory), prompts, CPU, "float32", size)[1]

    copy = shutil.copytree(model_directory, tmp_path / "copy")
    assert compute_digest(copy) == compute_digest(model_directory) != compute_digest(copy, ["a dog"])
    assert compute_digest(copy, size=64) == compute_digest(copy) != compute_digest(copy, size=48)
    weights = safetensors.torch.load((copy / "model.safetensors").read_bytes())
    weights["box_head.dense0.weight"] += 0.01
    safetensors.torch.save_file(weights, copy / "model.safetensors")
    assert compute_digest(copy) != compute_digest(model_directory)


@pytest.mark.parametrize(
    ("defect", "expected_text"),
    [("pickle", "safetensors"), ("truncated", "cannot be loaded"), ("incomplete", "missing"), ("classifier", "'vit'")],
)
def test_unusable_model_is_rejected(model_directory, tmp_path, defect, expected_text):
    directory = shutil.copytree(model_directory, tmp_path / "model")
    weights_path = directory / "model.safetensors"
    weights = safetensors.torch.load(weights_path.read_bytes())
    if defect == "pickle":
        torch.save(weights, directory / "pytorch_model.bin")
        weights_path.unlink()
    elif defect == "truncated":
        weights_path.write_bytes(weights_path.read_bytes()[:100])
    elif defect == "incomplete":
        del weights["box_head.dense0.weight"]
        safetensors.torch.save_file(weights, weights_path)
    else:
        transformers.ViTConfig().save_pretrained(directory)
    with pytest.raises(InputError, match=expected_text):
        predict_cat(directory)


def test_size_must_be_multiple_of_patch_size(model_directory):
    with pytest.raises(UsageError, match="patch size, 16, got 50"):
        predict_cat(model_directory, size=50)


def test_long_prompt_is_rejected_instead_of_truncated(model_directory):
    with pytest.raises(UsageError, match="52 tokens; the limit is 40"):
        load_detector(str(model_directory), ["a", "b" * 50], CPU, "auto")
