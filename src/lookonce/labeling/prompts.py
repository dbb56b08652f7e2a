"""Parses class names, and builds the text that the model matches for each."""

import re
from collections.abc import Mapping, Sequence

from lookonce.core.errors import UsageError

MAX_CLASS_COUNT = 1000

type ClassPrompts = str | Sequence[str] | Mapping[str, str]

_CAPTION_PATTERN = re.compile(r"\b(photo|photograph|image|picture|drawing|screenshot) of\b", re.IGNORECASE)
_ARTICLE_PATTERN = re.compile(r"(an?|the) ", re.IGNORECASE)


def build_prompts(classes: ClassPrompts) -> dict[str, str]:
    """Return the prompt of each class, by name.

    Args:
        classes: "a,b=description", a list of such items, or a mapping from name to description.

    Raises:
        UsageError: There are no classes or too many, or a name is not a string, empty, unprintable or repeated.
    """
    texts = classes.split(",") if isinstance(classes, str) else list(classes)
    descriptions = list(classes.values()) if isinstance(classes, Mapping) else []
    if not all(isinstance(text, str) for text in texts + descriptions):
        raise UsageError("the names and descriptions in `classes` must be strings")
    if isinstance(classes, Mapping):
        items = list(classes.items())
    else:
        items = [text.partition("=")[::2] for text in texts if text.strip()]
    if not 0 < len(items) <= MAX_CLASS_COUNT:
        raise UsageError(f"`classes` must name 1 to {MAX_CLASS_COUNT} classes, got {len(items)}")
    prompts: dict[str, str] = {}
    for raw_name, description in items:
        name = " ".join(raw_name.split())
        if not name or not name.isprintable():
            raise UsageError(f"`classes` has an empty or unprintable name: {raw_name!r}")
        if name.casefold() in map(str.casefold, prompts):
            raise UsageError(f"`classes` has {name!r} twice")
        prompt = _format_caption(description.strip() or name.replace("_", " "))
        if prompt in prompts.values():
            raise UsageError(f"`classes` has two classes with the prompt {prompt!r}")
        prompts[name] = prompt
    return prompts


def _format_caption(description: str) -> str:
    """The models are trained on captions. A bare noun scores about 20 AP50 lower on PASCAL VOC."""
    if _CAPTION_PATTERN.search(description):
        return description
    return f"a photo of {description}" if _ARTICLE_PATTERN.match(description) else f"a photo of a {description}"
