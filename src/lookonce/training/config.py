"""The user's settings for a training run. A run stores them in settings.json, under these field names."""

import msgspec
from msgspec.structs import force_setattr

from lookonce.core.arguments import check_integer, check_number
from lookonce.core.errors import UsageError
from lookonce.core.metadata import MAX_SIZE

PRESETS = ("paper", "scratch", "long")
LENGTH_FIELDS = ("epochs", "images", "minutes")
# The data may move, because the checkpoint identifies it by content.
MUTABLE_FIELDS = ("data", "val", "early_stop", "compile", *LENGTH_FIELDS)
MAX_VALUE = 10**12
INTEGER_RANGES = {
    "epochs": (1, MAX_VALUE),
    "images": (1, MAX_VALUE),
    "early_stop": (1, MAX_VALUE),
    "size": (1, MAX_SIZE),
    "batch": (1, 65_536),
    "seed": (0, 2**31 - 1),
}


class AugmentationConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The strength of each augmentation.

    Attributes:
        mosaic_probability: The probability that four images are combined into one. None: the recipe's.
        scale_strength: Multiplies the range of the random scale, aspect ratio and translation. 0 disables them.
        color_strength: Multiplies the range of the random saturation, contrast, brightness and tint. 0 disables them.
    """

    mosaic_probability: float | None = None
    scale_strength: float = 1.0
    color_strength: float = 1.0

    def __post_init__(self) -> None:
        for name, maximum in (("mosaic_probability", 1), ("scale_strength", 2), ("color_strength", 1.4)):
            if (value := getattr(self, name)) is not None:
                force_setattr(self, name, check_number(name, value, 0, maximum))


class TrainingConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The arguments of `train`, which documents them. None selects the default for the data, model and device."""

    data: list[str]
    model: str | None = None
    val: str | None = None
    split: str | None = None
    epochs: int | None = None
    images: int | None = None
    minutes: float | None = None
    size: int | None = None
    batch: int | None = None
    rate: float | None = None
    seed: int | None = None
    preset: str | None = None
    backbone: str | None = None
    teacher: str | None = None
    batch_norm: bool | None = None
    keep_classes: bool | None = None
    flip: bool | None = None
    augmentation: AugmentationConfig | None = None
    early_stop: int | None = None
    compile: bool | None = None

    def __post_init__(self) -> None:
        if not self.data:
            raise UsageError("`data` must name at least one dataset")
        if len(self.length) > 1:
            raise UsageError("give only one of `epochs`, `images` and `minutes`")
        # The checks also convert NumPy's scalars, which JSON cannot store.
        for name, (minimum, maximum) in INTEGER_RANGES.items():
            if (value := getattr(self, name)) is not None:
                force_setattr(self, name, check_integer(name, value, minimum, maximum))
        for name in ("minutes", "rate"):
            if (value := getattr(self, name)) is not None:
                force_setattr(self, name, check_number(name, value))
                if not 0 < value < MAX_VALUE:
                    raise UsageError(f"`{name}` must be greater than 0 and less than {MAX_VALUE:g}, got {value}")
        for name in ("batch_norm", "keep_classes", "flip", "compile"):
            if (value := getattr(self, name)) is not None:
                force_setattr(self, name, bool(value))
        if not isinstance(self.augmentation, AugmentationConfig | None):
            raise UsageError(f"`augmentation` must be an AugmentationConfig, got {type(self.augmentation).__name__}")
        if self.preset not in (None, *PRESETS):
            raise UsageError(f"`preset` must be one of {', '.join(PRESETS)}, got {self.preset!r}")

    @property
    def length(self) -> dict[str, float]:
        """The one given field of `epochs`, `images` and `minutes` with its value, or nothing."""
        return {name: value for name in LENGTH_FIELDS if (value := getattr(self, name)) is not None}


def override_config(base: TrainingConfig, overrides: TrainingConfig) -> TrainingConfig:
    """Return `base` with the fields of `overrides` that are not None. A length replaces one in any unit."""
    changes = _get_given_fields(overrides)
    if overrides.length:
        changes |= {name: getattr(overrides, name) for name in LENGTH_FIELDS}
    return msgspec.structs.replace(base, **changes)


def _get_given_fields(config: TrainingConfig) -> dict[str, object]:
    return {name: value for name, value in msgspec.structs.asdict(config).items() if value is not None}


def merge_resumed_config(saved: TrainingConfig, requested: TrainingConfig) -> TrainingConfig:
    """Return `saved` with the fields that `requested` gives.

    Raises:
        UsageError: `requested` changes a field outside MUTABLE_FIELDS.
    """
    implicit_values = {"seed": 0, "batch_norm": False, "flip": True, "augmentation": AugmentationConfig()}
    for name, value in _get_given_fields(requested).items():
        saved_value = getattr(saved, name)
        if saved_value is None:
            saved_value = implicit_values.get(name)
        if name not in MUTABLE_FIELDS and value != saved_value:
            description = "the default" if saved_value is None else saved_value
            raise UsageError(f"`{name}` cannot change with `resume=True`; the run used {description}")
    return override_config(saved, requested)
