"""Networks, losses and weight files. All need torch, except YOLOv1's targets, loss and decoding."""

import importlib
from typing import TYPE_CHECKING, Any

from lookonce.core.errors import require_extra
from lookonce.models import yolov1

if TYPE_CHECKING:
    from lookonce.models.factory import build

__all__ = ["build", "yolov1"]


def __getattr__(name: str) -> Any:
    """Import `build` on first access, so that importing `yolov1` does not import torch."""
    if name != "build":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("train", "building a network")
    return importlib.import_module(f"{__name__}.factory").build
