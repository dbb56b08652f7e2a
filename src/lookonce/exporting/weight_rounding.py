"""Rounds a convolution's weights to minimize the error of its output (Frantar et al., "GPTQ", 2022)."""

import torch
from torch import Tensor

from lookonce.exporting.activation_statistics import PatchStatistics

MAX_LEVEL = 64  # without VNNI, x86 adds two products of a uint8 and a weight in 16 bits
MIN_DAMPING = 0.01


def round_weights(weights: Tensor, scales: Tensor, statistics: PatchStatistics) -> tuple[Tensor, Tensor]:
    """Return the int8 levels of `weights`, and the shift (filters,) of each filter's mean output that they cause.

    Args:
        weights: (filters, input channels per group, height, width) float32.
        scales: (filters,), the value of one level.
        statistics: Of the convolution's input.
    """
    mean = statistics.compute_mean()
    exact_levels = (weights.flatten(1) / scales[:, None]).unflatten(0, (len(mean), -1))
    levels = exact_levels.clone()  # (groups, filters per group, patch size)
    covariance = statistics.compute_covariance()
    if covariance is not None:
        # Each input's rounding error is compensated by the weights of the correlated inputs that follow it.
        factors = _compute_compensation_factors(covariance, statistics.sample_count)
        for index in range(levels.shape[2]):
            errors = levels[..., index] - levels[..., index].round().clamp(-MAX_LEVEL, MAX_LEVEL)
            levels[..., index:].addcmul_(errors[..., None], factors[:, None, index, index:], value=-1)
    levels = levels.round().clamp(-MAX_LEVEL, MAX_LEVEL)
    mean_shifts = ((levels - exact_levels) @ mean[..., None]).flatten() * scales
    return levels.reshape(weights.shape).to(torch.int8), mean_shifts


def _compute_compensation_factors(covariance: Tensor, sample_count: int) -> Tensor:
    """Return the upper Cholesky factor of the inverse covariance, with each row divided by its diagonal element."""
    patch_size = covariance.shape[1]
    covariance = covariance.double()
    mean_variance = covariance.diagonal(dim1=1, dim2=2).mean(1).clamp(min=1e-4)
    damping = MIN_DAMPING + patch_size / sample_count  # few samples tend towards rounding to the nearest level
    covariance += damping * mean_variance[:, None, None] * torch.eye(patch_size)
    factors = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(covariance)), upper=True)
    return (factors / factors.diagonal(dim1=1, dim2=2)[..., None]).float()
