"""Muon (Jordan et al., 2024) for convolution weights: momentum, orthogonalized by Newton-Schulz iteration."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ITERATIONS = 5
MOMENTUM = 0.95
UPDATE_RMS = 0.2  # that of AdamW, so that both optimizers take the same learning rate


class Muon(torch.optim.Optimizer):
    """Unlike torch.optim.Muon, this takes 4-D weights, and updates those of equal shape in one batch.

    Args:
        parameter_groups: Each has "params" and "weight_decay".
        dtype: The precision of the orthogonalization.

    Attributes:
        found_inf: If this scalar is 1, `step` changes nothing, as in torch's fused optimizers.
    """

    def __init__(self, parameter_groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(parameter_groups, {"lr": 0.0})
        self.dtype = dtype
        self.found_inf = torch.zeros(())

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights_by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    weights_by_shape[weight.shape].append(weight)
            for weights in weights_by_shape.values():
                self._update_weights(weights, group["lr"], group["weight_decay"])

    def _update_weights(self, weights: list[Tensor], learning_rate: float, weight_decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        # The tensors are channels-last, so these views are contiguous.
        weight_views = [weight.permute(0, 2, 3, 1) for weight in weights]
        momentum_views = [self.state[weight]["momentum_buffer"].permute(0, 2, 3, 1) for weight in weights]
        gradients = torch.stack([weight.grad.permute(0, 2, 3, 1) for weight in weights])  # type: ignore[union-attr]
        gradients.nan_to_num_(0, 0, 0)
        is_valid = 1 - self.found_inf

        momenta = torch.stack(momentum_views).lerp_(gradients, (1 - MOMENTUM) * is_valid)
        torch._foreach_copy_(momentum_views, list(momenta))
        matrices = gradients.lerp_(momenta, MOMENTUM).flatten(2)  # Nesterov momentum
        directions = orthogonalize_matrices(matrices, self.dtype).reshape(gradients.shape)
        updates = torch.stack(weight_views).mul_(weight_decay)
        updates.add_(directions, alpha=UPDATE_RMS * max(matrices.shape[1:]) ** 0.5)
        torch._foreach_sub_(weight_views, list(updates.mul_(learning_rate * is_valid)))


def orthogonalize_matrices(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """(n, rows, columns) -> the same shape in `dtype`, with the same singular vectors and singular values near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    result = matrices.mT if is_tall else matrices
    result = (result / (result.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return result.mT if is_tall else result
