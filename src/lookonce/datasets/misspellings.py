"""Finds class names that are probably misspellings of a more frequent name."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Literal, NamedTuple

MIN_NAME_LENGTH = 3  # shorter names are often distinct by case alone, as letters and chess pieces are
MAX_NAME_LENGTH = 64
MIN_TYPO_RATIO = 10  # how many times more frequent the correct name must be
MAX_TYPO_COUNT = 5  # a name with more boxes may be intended
MIN_UNAMBIGUOUS_LENGTH = 6  # many shorter words are one letter apart: horse and house, car and cart

_INDEX_PATTERN = re.compile(r"\d+|(?<![^\W_])[^\W_](?![^\W_])|(?<=[a-z])[A-Z]$|[+#]|-$")


class Misspelling(NamedTuple):
    """The name that was probably meant.

    A "variant" differs only in case, spacing or a final period; a "similar" name may be right.
    """

    correct_name: str
    kind: Literal["variant", "typo", "similar"]


def find_misspellings(box_counts: Mapping[str, int]) -> dict[str, Misspelling]:
    """Return the suspicious names among the keys of `box_counts`. The time is linear in the number of names."""
    misspellings = {}
    names_by_key: dict[str, str] = {}
    keys_by_deletion: dict[str, str] = {}  # two keys one edit apart are equal after deleting at most one letter each
    for name in sorted(box_counts, key=lambda name: (-box_counts[name], name)):
        key = re.sub(r"[\s_\0]|(?<=\w)-(?=\w)|\.$", "", unicodedata.normalize("NFKC", name).casefold())
        if not MIN_NAME_LENGTH <= len(key) <= MAX_NAME_LENGTH:
            continue
        first_name = names_by_key.setdefault(key, name)
        if first_name != name and re.findall(r"\d+", name) == re.findall(r"\d+", first_name):
            misspellings[name] = Misspelling(first_name, "variant")
            continue
        for deletion in (key, *(key[:index] + key[index + 1 :] for index in range(len(key)))):
            other_key = keys_by_deletion.setdefault(deletion, key)
            other_name = names_by_key[other_key]
            if box_counts[name] * MIN_TYPO_RATIO <= box_counts[other_name] and not _differ_by_index(name, other_name):
                is_rare = box_counts[name] <= MAX_TYPO_COUNT
                is_unambiguous = len(other_key) >= MIN_UNAMBIGUOUS_LENGTH or sorted(key) == sorted(other_key)
                # Another first letter often makes another word: monkey and donkey, socket and rocket.
                is_typo = is_rare and is_unambiguous and key[1:] != other_key[1:]
                if is_rare or is_unambiguous:
                    misspellings.setdefault(name, Misspelling(other_name, "typo" if is_typo else "similar"))
    return misspellings


def _differ_by_index(name: str, other_name: str) -> bool:
    """Return whether the names differ in digits, a sign or a one-letter word, as "type_a" and "type_b" do."""
    return _INDEX_PATTERN.findall(name) != _INDEX_PATTERN.findall(other_name)
