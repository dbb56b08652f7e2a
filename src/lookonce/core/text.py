"""Formatting of user-supplied text for terminals and messages."""

import unicodedata
from collections.abc import Sequence


def escape_control_characters(text: str) -> str:
    """Replace control characters and lone surrogates with backslash escapes, to prevent terminal escape injection."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cs") else character for character in text
    )


def format_truncated_list(items: Sequence[str], max_count: int = 12) -> str:
    """Join the first `max_count` items with commas, and append the number omitted: "a, b and 3 more"."""
    omitted_count = len(items) - max_count
    return ", ".join(items[:max_count]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
