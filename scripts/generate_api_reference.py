"""Writes docs/api.md from the docstrings of the names that lookonce exports."""

import dataclasses
import inspect
import re
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lookonce

OUTPUT_PATH = Path(__file__).parent.parent / "docs" / "api.md"
INTRODUCTION = """# API reference

Import every name from `lookonce`. The [recipes](recipes.md) show them in use. Every error below is a `LookonceError`.
This page is generated from the docstrings by `scripts/generate_api_reference.py`.
"""
FIRST_NAMES = ("Detector", "Result", "Detections", "Tracker", "LineCounter", "ZoneCounter", "ObjectCounter", "Event")
# Methods that only lookonce's other packages call.
INTERNAL_METHODS = frozenset({"detect", "detect_each", "write_frame", "format_caption"})
SECTION_HEADINGS = ("Args:", "Attributes:", "Returns:", "Raises:")
MAX_SIGNATURE_WIDTH = 110


def format_docstring(docstring: str) -> str:
    """Convert the sections of a Google-style docstring to Markdown lists."""
    lines = []
    has_entries = False
    for line in docstring.splitlines():
        if line in SECTION_HEADINGS:
            has_entries = line != "Returns:"
            lines += [f"*{line}*", ""]
        elif has_entries and (entry := re.match(r" {4}(\S[^:]*):(.*)", line)):
            lines.append(f"- `{entry[1]}`:{entry[2]}")
        else:
            lines.append(line.replace(" " * 8, "  ", 1).removeprefix(" " * 4))
    return "\n".join(lines)


def format_signature(name: str, function: Any) -> str:
    """Return a code block with the call signature, without `self`."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    signature = signature.replace(parameters=[item for item in signature.parameters.values() if item.name != "self"])
    if inspect.isclass(function):
        signature = signature.replace(return_annotation=signature.empty)
    text = signature.format(max_width=MAX_SIGNATURE_WIDTH - len(name), quote_annotation_strings=False)
    text = re.sub(r"<(?:function|bound method) ([\w.]+) [^>]*>+", r"\1", text)  # a default's repr has its address
    return f"```python\n{name}{text}\n```"


def describe_members(documented_class: type) -> Iterator[str]:
    """Yield the blocks of the public methods and properties, except those inherited from another exported class."""
    exported = [getattr(lookonce, name) for name in lookonce.__all__]
    members: dict[str, Any] = {}
    for base in reversed(documented_class.__mro__):
        if base is documented_class or (base.__module__.startswith("lookonce") and base not in exported):
            members |= vars(base)
    for name, member in members.items():
        if (name.startswith("_") and name != "__call__") or name in INTERNAL_METHODS:
            continue
        if (isinstance(member, property) or inspect.isfunction(member)) and (docstring := inspect.getdoc(member)):
            yield f"### `{documented_class.__name__}.{name}`"
            if inspect.isfunction(member):
                yield format_signature(name, member)
            yield format_docstring(docstring)


def generate_reference() -> str:
    """Return the text of docs/api.md."""
    blocks = [INTRODUCTION.rstrip()]
    for name in dict.fromkeys([*FIRST_NAMES, *lookonce.__all__]):
        value = getattr(lookonce, name)
        blocks.append(f"## `{name}`")
        is_class = inspect.isclass(value)
        # A dataclass lists its fields in its docstring.
        if not is_class or not (dataclasses.is_dataclass(value) or issubclass(value, Exception)):
            blocks.append(format_signature(name, value))
        blocks.append(format_docstring(inspect.cleandoc(value.__doc__)))
        if is_class:
            blocks.extend(describe_members(value))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), encoding="utf-8")
