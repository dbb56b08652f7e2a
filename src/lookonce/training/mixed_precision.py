"""The backward pass in mixed precision, and recovery from non-finite gradients."""

import logging
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lookonce.core.errors import LookonceError
from lookonce.training.optimizer import CombinedOptimizer

MAX_GRADIENT_NORM = 10.0

log = logging.getLogger(__name__)


class MixedPrecision:
    """Scales the loss, and counts non-finite steps on the device, so that no step waits for the host."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self._device = device
        self._non_finite_count = torch.zeros((), device=device)
        self.set_dtype(dtype)

    def set_dtype(self, dtype: torch.dtype) -> None:
        """Set the precision of the forward pass. Only float16 needs loss scaling."""
        self.dtype = dtype
        self.scaler = torch.amp.GradScaler(self._device.type, enabled=dtype == torch.float16)

    def compute_gradients(self, loss: Tensor, optimizer: CombinedOptimizer) -> Tensor:
        """Compute clipped gradients. Return a float scalar, equal in all processes: 1 if any is not finite, else 0."""
        self.scaler.scale(loss).backward()
        for member in optimizer.optimizers:
            self.scaler.unscale_(member)
        gradient_norm = nn.utils.clip_grad_norm_(optimizer.parameters.values(), MAX_GRADIENT_NORM)
        self.scaler.update()
        is_non_finite = gradient_norm.isfinite().logical_not().float()
        self._non_finite_count += is_non_finite
        return is_non_finite

    def handle_non_finite_steps(self, step_count: int, learning_rate: float) -> None:
        """Switch to float32 if a step since the last call was not finite. This waits for the device.

        Raises:
            LookonceError: Such a step ran in float32.
        """
        if not self._non_finite_count.item():
            return
        self._non_finite_count.zero_()
        if self.scaler.get_scale() > 1:  # a float16 overflow, for which the scaler has lowered its scale
            return
        if self.dtype == torch.float32:
            raise LookonceError(
                f"training diverged: non-finite gradient norm at step {step_count} with dtype=float32 and "
                f"learning rate {learning_rate:g}. The last checkpoint is kept; start a run with a lower `rate`"
            )
        log.warning("non-finite gradient norm at step %d with dtype=%s; continuing in float32", step_count, self.dtype)
        self.set_dtype(torch.float32)

    def get_scaler_state(self) -> dict[str, Tensor]:
        """Return the loss scale and its growth counter, or nothing if the loss is not scaled."""
        state = self.scaler.state_dict()
        return {key: torch.tensor(state[key]) for key in ("scale", "_growth_tracker") if key in state}

    def load_scaler_state(self, state: Mapping[str, Tensor]) -> None:
        """Restore the result of `get_scaler_state`."""
        self.scaler.load_state_dict(self.scaler.state_dict() | {key: value.item() for key, value in state.items()})


class BatchNormGuard:
    """Keeps the last finite running statistics of a network, which a non-finite forward pass overwrites."""

    def __init__(self, network: nn.Module) -> None:
        self._statistics = [
            buffer for name, buffer in network.named_buffers() if name.endswith(("running_mean", "running_var"))
        ]
        self._lengths = [len(buffer) for buffer in self._statistics]
        self._finite_values = torch.cat(self._statistics) if self._statistics else torch.empty(0)

    def restore_statistics(self) -> None:
        """Replace each non-finite running statistic with its value at the previous call."""
        if self._statistics:
            values = torch.cat(self._statistics)
            self._finite_values = values.where(values.isfinite(), self._finite_values)
            torch._foreach_copy_(self._statistics, self._finite_values.split(self._lengths))
