"""Parses the parameters of POST /detect. None is ignored: each is applied or rejected by name."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from lookonce.core.errors import UsageError
from lookonce.inference.postprocessing import PostProcessor, resolve_class_ids
from lookonce.server.schema import PARAMETER_SCHEMAS

_STARTUP_PARAMETERS = ("model", "size", "tile", "runtime", "precision", "device", "threads")


def group_parameters(parameters: Iterable[tuple[str, str]], allowed_names: Collection[str]) -> dict[str, list[str]]:
    """Group (name, value) pairs by name. Raise UsageError if any name is not in `allowed_names`."""
    values_by_name = defaultdict(list)
    for name, value in parameters:
        values_by_name[name].append(value)
    if unknown_names := [name for name in values_by_name if name not in allowed_names]:
        descriptions = [
            f"{name[:100]!r} (it is set when the server starts)" if name in _STARTUP_PARAMETERS else repr(name[:100])
            for name in unknown_names
        ]
        supported = ", ".join(allowed_names) or "none"
        raise UsageError(f"unsupported parameter {', '.join(descriptions)}; supported parameters: {supported}")
    return values_by_name


def apply_parameters(postprocessor: PostProcessor, parameters: Iterable[tuple[str, str]]) -> PostProcessor:
    """Return `postprocessor` with a request's (name, value) pairs applied.

    Raises:
        UsageError: A name is unknown, a value is invalid, or a scalar is repeated with different values.
    """
    values_by_name = group_parameters(parameters, PARAMETER_SCHEMAS)
    class_ids = [
        class_id
        for value in values_by_name["classes"]
        for class_id in resolve_class_ids(value, postprocessor.class_names)
    ]
    return postprocessor.apply_overrides(
        score=_parse_value("score", values_by_name["score"], float, "a number"),
        iou=_parse_value("iou", values_by_name["iou"], float, "a number"),
        classes=class_ids or None,
        agnostic=_parse_value("agnostic", values_by_name["agnostic"], _parse_boolean, "true or false"),
    )


def _parse_value[Value](name: str, texts: list[str], parse: Callable[[str], Value], expected: str) -> Value | None:
    values = set()
    for text in texts:
        try:
            values.add(parse(text))
        except ValueError, KeyError:
            raise UsageError(f"`{name}` must be {expected}, got {text[:100]!r}") from None
    if len(values) > 1:
        raise UsageError(f"`{name}` is repeated with different values")
    return values.pop() if values else None


def _parse_boolean(text: str) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
