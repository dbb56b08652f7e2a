"""Dispatch between NumPy arrays and torch tensors, without importing torch."""

import sys
from typing import Any

import numpy as np

type Array = Any  # np.ndarray or torch.Tensor


def get_array_module(array: Array) -> Any:
    """Return the module, numpy or torch, whose functions accept `array`."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def stop_gradient(array: Array) -> Array:
    """Detach a tensor from the autograd graph. A NumPy array is returned unchanged."""
    return array if isinstance(array, np.ndarray) else array.detach()
