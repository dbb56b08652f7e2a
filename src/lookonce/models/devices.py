"""Selects the torch device and its mixed-precision dtype."""

import torch

from lookonce.core.errors import UsageError, format_error_message
from lookonce.inference.config import Device


def select_device(device: Device | None = None) -> torch.device:
    """Return `device` as a torch device. The default is the first available of CUDA, MPS and the CPU.

    Raises:
        UsageError: torch cannot allocate a tensor on the device.
    """
    if device is None:
        device = Device("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=str(device)).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"device {str(device)!r} cannot be used: {format_error_message(error)[:120]}") from error


def get_autocast_dtype(device: torch.device) -> torch.dtype:
    """Return a 16-bit dtype if `device` supports one natively, else float32, which is faster than emulation."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32
