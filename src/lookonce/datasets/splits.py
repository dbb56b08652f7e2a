"""Split names: recognition in file and directory names, and selection."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from lookonce.core.errors import UsageError

UNSPLIT = "all"  # the split of data that declares none
SPLIT_NAMES = ("train", "val", "trainval", "test", UNSPLIT)

_GENERIC_WORDS = (
    r"(?:dataset|data|sets?|split|images?|imgs?|photos?|pictures?|frames|labels?|annotations?|anns?|xmls?|my|obj|dev)"
)
_GENERIC_WORD_PATTERN = re.compile(f"{_GENERIC_WORDS}{{1,2}}")
_SPLIT_WORD_PATTERN = re.compile(
    rf"{_GENERIC_WORDS}?(?:(?P<trainval>trainval)|(?P<train>train(?:ing)?)|(?P<val>val(?:id|idation)?)"
    rf"|(?P<test>test(?:ing)?)){_GENERIC_WORDS}?"
)
_SPLIT_ALIASES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("train val", "trainval"))


@lru_cache(1024)
def find_split_name(name: str) -> str | None:
    """Return the last split that a word of `name` refers to, as in instances_val2017, TrainImages or my_test."""
    matches = filter(None, map(_SPLIT_WORD_PATTERN.fullmatch, reversed(_split_words(name))))
    return next((match.lastgroup for match in matches), None)


def is_unambiguous_split_name(name: str) -> bool:
    """Return whether `name` has only split words and generic words: obj_train_data does, train_station does not."""
    return all(
        _SPLIT_WORD_PATTERN.fullmatch(word) or _GENERIC_WORD_PATTERN.fullmatch(word) for word in _split_words(name)
    )


def remove_split_words(name: str) -> tuple[str, ...]:
    """Return the words of `name` that name no split. They are equal for instances_train and instances_val."""
    return tuple(word for word in _split_words(name) if not _SPLIT_WORD_PATTERN.fullmatch(word))


def normalize_split_name(name: str) -> str:
    """Return `name` in lowercase, with aliases such as "valid" replaced."""
    return _SPLIT_ALIASES.get(name.lower(), name.lower())


def sort_splits[Value](splits: Mapping[str, Value]) -> dict[str, Value]:
    """Return `splits` in the order of SPLIT_NAMES, followed by any others."""
    return {name: splits[name] for name in (*SPLIT_NAMES, *splits) if name in splits}


def can_share_images(split_a: str, split_b: str) -> bool:
    """Return whether two splits overlap by definition, as trainval and val do."""
    return split_a == split_b or {split_a, split_b} in ({"trainval", "train"}, {"trainval", "val"})


def select_split(available: Collection[str], preferred: Sequence[str], requested: str | None = None) -> str:
    """Return the split `requested`; if that is None, the first available one of `preferred`, or else the only one.

    Raises:
        UsageError: `requested` is not available, or it is needed to choose among several splits.
    """
    if requested is not None:
        name = normalize_split_name(str(requested))
        if name not in available:
            raise UsageError(f"there is no split named {requested!r}; the data has {', '.join(available)}")
        return name
    for name in preferred:
        if name in available:
            return name
    if len(available) != 1:
        raise UsageError(f"the data has the splits {', '.join(available)}; choose one with `split`")
    return next(iter(available))
