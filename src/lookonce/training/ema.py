"""The exponential moving average (EMA) of a network's weights."""

import copy

import torch
from torch import Tensor, nn

MAX_AVERAGED_STEPS = 500
MAX_AVERAGED_FRACTION = 0.05  # of the run


class ModelEMA:
    """Holds `network`, an averaged copy of the live network. It is the one that is validated and saved."""

    def __init__(self, live_network: nn.Module) -> None:
        self.network = copy.deepcopy(live_network).eval().requires_grad_(False)
        self._live_tensors = _get_float_tensors(live_network)
        self._averaged_tensors = _get_float_tensors(self.network)

    def update_weights(self, step_count: int, progress: float) -> None:
        """Move the average toward the live weights, after `step_count` steps and at `progress` from 0 to 1."""
        ema_weight = min(1 / MAX_AVERAGED_STEPS, progress / step_count / MAX_AVERAGED_FRACTION)
        warmup_weight = 10 / (step_count + 9)
        torch._foreach_lerp_(self._averaged_tensors, self._live_tensors, max(ema_weight, warmup_weight))


def _get_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
