"""Matching of class names between two lists."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

# Normalized names. "diningtable" and "pottedplant" equal COCO's names after normalization.
_VOC_TO_COCO_NAMES = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}


def match_class_names(requested_names: Sequence[str], known_names: Sequence[str]) -> list[int]:
    """Return the index in `known_names` of each requested name, or -1 where none matches.

    An exact match has priority. Next, case, spaces, hyphens and underscores are ignored. Last, VOC's names match
    COCO's ("sofa" and "couch"). An inexact rule is not applied to two names that it would merge within either list.
    """
    indices = [-1] * len(requested_names)
    for get_key in (str, _normalize_name, _convert_to_coco_name):
        ambiguous_keys = {
            key
            for names in (requested_names, known_names)
            for key, count in Counter(map(get_key, set(names))).items()
            if count > 1
        }
        index_by_key = {key: index for index, key in enumerate(map(get_key, known_names)) if key not in ambiguous_keys}
        indices = [
            index if index >= 0 else index_by_key.get(get_key(name), -1)
            for index, name in zip(indices, requested_names, strict=True)
        ]
    return indices


def _normalize_name(name: str) -> str:
    folded_name = unicodedata.normalize("NFC", name).casefold()
    return folded_name.replace(" ", "").replace("_", "").replace("-", "")


def _convert_to_coco_name(name: str) -> str:
    normalized_name = _normalize_name(name)
    return _VOC_TO_COCO_NAMES.get(normalized_name, normalized_name)
