"""The hyperparameters of each model family and preset."""

import math
from typing import Literal

import msgspec
from msgspec.structs import replace

from lookonce.core.errors import UsageError
from lookonce.core.model_registry import get_model_spec
from lookonce.training.config import AugmentationConfig, TrainingConfig

WARMUP_STEPS = 300
MAX_WARMUP_FRACTION = 0.05
LINEAR_DECAY_START = 0.2  # as progress
DEFAULT_IMAGE_COUNT = 30_000  # about ten minutes on two cores
MIN_DEFAULT_EPOCHS = 30
MAX_DEFAULT_EPOCHS = 300
CLASS_ADDITION_IMAGE_COUNT = 4000  # a linear predictor converges sooner
MIN_CLASS_ADDITION_EPOCHS = 3
MIN_DEFAULT_BATCH_SIZE = 4


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """Every hyperparameter of a run. A checkpoint stores it, so new defaults do not affect a resumed run."""

    optimizer: Literal["adamw", "muon", "sgd"] = "adamw"
    learning_rate: float
    learning_rate_schedule: Literal["cosine", "linear", "paper"] = "cosine"
    backbone_learning_rate_scale: float = 0.25
    weight_decay: float = 0.05
    batch_size: int = 16  # in each process
    default_epochs: int | None = None  # None: from the number of training images
    freeze_stem: bool = True
    trained_class_ids: tuple[int, ...] | None = None  # if set, only their predictor rows are trained
    export_int8: bool = False  # whether the best model is also quantized
    balance_classes: bool = False
    dataset_size_exponent: float = 1  # below 1, a small dataset gets more than its proportion of the batches
    size_schedule: tuple[tuple[float, float], ...] = ((0, 1),)  # (progress at which it starts, fraction of the size)
    paper_augmentation: bool = False
    mosaic_probability: float = 0.25
    no_mosaic_fraction: float = 0.15  # the last part of the run
    flip_probability: float = 0.5
    scale_strength: float = 1
    color_strength: float = 1

    def compute_learning_rate(self, progress: float, step: int) -> float:
        """Return the learning rate of `step`, where `progress` goes from 0 to 1 over the run."""
        if self.learning_rate_schedule == "paper":
            # Section 2.2: a warmup from 1e-3, then 1e-2 until epoch 75, 1e-3 for 30 epochs and 1e-4 for 30.
            epoch = progress * 135
            return self.learning_rate * (min(1, 0.1 + 0.9 * epoch / 3) if epoch < 75 else 0.1 if epoch < 105 else 0.01)
        warmup = min(1, max((step + 1) / WARMUP_STEPS, progress / MAX_WARMUP_FRACTION))
        if self.learning_rate_schedule == "linear":
            return self.learning_rate * warmup * min(1, (1 - progress) / (1 - LINEAR_DECAY_START))
        return self.learning_rate * warmup * (0.02 + 0.49 * (1 + math.cos(math.pi * progress)))

    def compute_input_size(self, progress: float, final_size: int, size_step: int) -> int:
        """Return the input size at `progress`: a multiple of `size_step`, or `final_size` if `size_step` is 0."""
        if not size_step:
            return final_size
        fraction = max(fraction for start, fraction in self.size_schedule if start <= progress)
        return max(2, round(final_size * fraction / size_step)) * size_step

    def get_mosaic_probability(self, progress: float) -> float:
        """Return the probability of a mosaic at `progress`."""
        return self.mosaic_probability if progress < 1 - self.no_mosaic_fraction else 0


FINE_TUNING = Recipe(learning_rate=1.5e-3)
# For dense-n on classes that are all new. The neck and the heads relearn quickly, and the backbone changes little.
NEW_DOMAIN = Recipe(
    optimizer="muon",
    learning_rate=5e-3,
    learning_rate_schedule="linear",
    backbone_learning_rate_scale=0.06,
    batch_size=8,
)
DENSE2_FINE_TUNING = Recipe(optimizer="muon", learning_rate=1e-3, backbone_learning_rate_scale=0.5)
CLASS_ADDITION = Recipe(learning_rate=1e-2, weight_decay=0)
# A mosaic crowds the YOLOv1 grid, which holds one object in a cell.
YOLOV1_LITE_FINE_TUNING = replace(FINE_TUNING, mosaic_probability=0.15)
# Wide layers without batch normalization need a low learning rate.
YOLOV1 = Recipe(learning_rate=1e-4, backbone_learning_rate_scale=0.5, mosaic_probability=0)
PAPER = Recipe(
    optimizer="sgd",
    learning_rate=1e-2,
    learning_rate_schedule="paper",
    backbone_learning_rate_scale=1,
    weight_decay=5e-4,
    batch_size=64,
    default_epochs=135,
    freeze_stem=False,
    paper_augmentation=True,
    mosaic_probability=0,
    flip_probability=0,
)
PRETRAINING = Recipe(
    learning_rate=1e-4,
    backbone_learning_rate_scale=1,
    batch_size=32,
    default_epochs=30,
    freeze_stem=False,
    mosaic_probability=0,
)
SCRATCH = Recipe(
    optimizer="muon",
    learning_rate=2.5e-3,
    learning_rate_schedule="linear",
    backbone_learning_rate_scale=1,
    batch_size=48,
    default_epochs=100,
    freeze_stem=False,
    balance_classes=True,
    size_schedule=((0, 0.7), (0.5, 0.8), (0.8, 1)),
    mosaic_probability=0.15,
    no_mosaic_fraction=0.1,
)
# A GPU run sees each image a hundred times or more, so it needs stronger augmentation.
SCRATCH_ON_CUDA = replace(
    SCRATCH, learning_rate=3.5e-3, batch_size=256, size_schedule=((0, 0.8), (0.48, 1)), mosaic_probability=0.65
)
# A long run that starts from trained weights. The low backbone rate keeps its pretraining.
LONG = replace(
    SCRATCH,
    learning_rate=2e-3,
    backbone_learning_rate_scale=0.3,
    batch_size=32,
    freeze_stem=True,
    dataset_size_exponent=0.65,
)


def select_recipe(
    architecture: str, preset: str | None = None, device_type: str = "cpu", has_known_classes: bool = True
) -> Recipe:
    """Return the recipe of `preset`, or the fine-tuning recipe of `architecture` if it is None.

    With `has_known_classes`, the initial model knows some of the classes, which a high learning rate would erase.

    Raises:
        UsageError: `preset` does not apply to `architecture`.
    """
    spec = get_model_spec(architecture)
    if preset == "paper":
        if spec.family != "yolov1":
            raise UsageError(f"`preset='paper'` is for the YOLOv1 family, not {architecture}; use `model='yolov1'`")
        return PAPER
    if preset and spec.family != "dense":
        raise UsageError(f"`preset={preset!r}` is for the dense family, not {architecture}; use `model='dense2-n'`")
    if preset == "long":
        return LONG
    if preset == "scratch":
        return SCRATCH_ON_CUDA if device_type == "cuda" else SCRATCH
    if spec.fully_connected:
        return replace(YOLOV1, freeze_stem=spec.timm_backbone is not None)
    if spec.family == "yolov1":
        return YOLOV1_LITE_FINE_TUNING
    if architecture == "dense-n" and not has_known_classes:
        return NEW_DOMAIN
    return FINE_TUNING if spec.timm_backbone else DENSE2_FINE_TUNING


def apply_overrides(recipe: Recipe, config: TrainingConfig, image_count: int) -> Recipe:
    """Return `recipe` with the user's settings, and with defaults that suit `image_count` training images."""
    batch_size = recipe.batch_size
    if recipe is not PAPER:
        batch_size = min(batch_size, max(image_count, MIN_DEFAULT_BATCH_SIZE))
    epochs = max(round(DEFAULT_IMAGE_COUNT / image_count), MIN_DEFAULT_EPOCHS)
    if recipe.trained_class_ids:
        epochs = max(round(CLASS_ADDITION_IMAGE_COUNT / image_count), MIN_CLASS_ADDITION_EPOCHS)
    augmentation = config.augmentation or AugmentationConfig()
    if recipe.paper_augmentation and augmentation != AugmentationConfig():
        raise UsageError("`preset='paper'` uses the paper's augmentation, so `augmentation` cannot be set")
    if augmentation.mosaic_probability is not None:
        recipe = replace(recipe, mosaic_probability=augmentation.mosaic_probability)
    return replace(
        recipe,
        batch_size=config.batch or batch_size,
        learning_rate=config.rate or recipe.learning_rate,
        default_epochs=recipe.default_epochs or min(epochs, MAX_DEFAULT_EPOCHS),
        flip_probability=0 if config.flip is False else recipe.flip_probability,
        scale_strength=augmentation.scale_strength,
        color_strength=augmentation.color_strength,
    )
