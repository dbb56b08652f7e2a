"""One training step, and the tensors that it changes."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from lookonce.models.base import Network, Targets, normalize_pixels
from lookonce.models.devices import get_autocast_dtype
from lookonce.training.class_retention import freeze_other_classes
from lookonce.training.cpu_optimization import replace_depthwise_convolutions, retain_freed_memory
from lookonce.training.data.loader import Batch
from lookonce.training.distributed import DistributedContext
from lookonce.training.ema import ModelEMA
from lookonce.training.mixed_precision import BatchNormGuard, MixedPrecision
from lookonce.training.optimizer import CombinedOptimizer
from lookonce.training.recipe import Recipe

# (the network's output, the targets, the network's input) -> the scalar terms of the loss, by name
type LossFunction = Callable[[Any, Targets, Tensor], dict[str, Tensor]]


class TrainingEngine:
    """A network with its optimizer and its EMA. `run_step` only queues work, and never waits for the device."""

    def __init__(
        self,
        network: nn.Module,
        loss_function: LossFunction,
        recipe: Recipe,
        context: DistributedContext,
        use_compile: bool = False,
    ) -> None:
        self.device = context.device
        self.network = network.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.ema = ModelEMA(self.network)
        self.precision = MixedPrecision(self.device, get_autocast_dtype(self.device))
        self.step_count = 0
        self._loss_function = loss_function
        self._recipe = recipe
        self._learning_rate = 0.0
        self._pending_losses: list[Tensor] = []
        self._loss_names: list[str] = []

        if self.device.type == "cpu":
            retain_freed_memory()
            replace_depthwise_convolutions(self.network)
        torch.backends.cudnn.benchmark = True  # a run has few distinct input shapes
        if recipe.trained_class_ids and isinstance(network, Network):
            freeze_other_classes(network, recipe.trained_class_ids)
        elif recipe.freeze_stem and isinstance(network, Network):
            for layer in network.get_stem_layers():
                layer.requires_grad_(False).eval()
        self._optimizer = CombinedOptimizer(self.network, recipe, self.precision.dtype)
        self._batch_norm_guard = BatchNormGuard(self.network)
        self._forward = torch.compile(self.network, dynamic=False) if use_compile else self.network
        if context.world_size > 1:
            self._forward = nn.parallel.DistributedDataParallel(self._forward, find_unused_parameters=True)

    def run_step(self, batch: Batch, progress: float) -> None:
        """Train on `batch` at `progress` from 0 to 1. A step with non-finite gradients changes no weight."""
        batch = batch.copy_to_device(self.device)
        images = normalize_pixels(batch.pixels)
        self._optimizer.zero_gradients()
        dtype = self.precision.dtype
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
            output = self._forward(images)
        terms = self._loss_function(output, batch.targets, images)
        losses = torch.stack(list(terms.values()))
        is_non_finite = self.precision.compute_gradients(losses.sum(), self._optimizer)

        self._learning_rate = self._recipe.compute_learning_rate(progress, self.step_count)
        self._optimizer.apply_gradients(self._learning_rate, is_skipped=is_non_finite)
        self._batch_norm_guard.restore_statistics()
        self.step_count += 1
        self.ema.update_weights(self.step_count, progress)
        self._loss_names = list(terms)
        self._pending_losses.append(losses.detach())

    def collect_losses(self) -> list[dict[str, float]]:
        """Wait for the device, and return the loss terms of each finite step since the last call.

        Raises:
            LookonceError: The gradients were not finite in float32.
        """
        self.precision.handle_non_finite_steps(self.step_count, self._learning_rate)
        if not self._pending_losses:
            return []
        losses = torch.stack(self._pending_losses).cpu()
        self._pending_losses.clear()
        return [dict(zip(self._loss_names, row, strict=True)) for row in losses[losses.isfinite().all(1)].tolist()]

    def get_state(self) -> dict[str, Tensor]:
        """Return the tensors of a checkpoint. Their keys are part of the file format."""
        state = {
            "steps": torch.tensor(self.step_count),
            "in_float32": torch.tensor(self.precision.dtype == torch.float32),
        }
        groups: dict[str, Mapping[str, Tensor]] = {
            "live": self.network.state_dict(),
            "average": self.ema.network.state_dict(),
            "scaler": self.precision.get_scaler_state(),
            **{f"optimiser/{name}": self._optimizer.get_state(name) for name in self._optimizer.parameters},
        }
        return state | {f"{prefix}/{key}": value for prefix, group in groups.items() for key, value in group.items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Restore the result of `get_state`.

        Raises:
            KeyError, RuntimeError: `state` is not from this network.
        """
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for path, tensor in state.items():
            prefix, _, key = path.rpartition("/")
            groups[prefix][key] = tensor
        self.network.load_state_dict(groups["live"])
        self.ema.network.load_state_dict(groups["average"])
        for name in self._optimizer.parameters:
            self._optimizer.load_state(name, groups[f"optimiser/{name}"])
        self._batch_norm_guard.restore_statistics()
        self.step_count = int(state["steps"])
        if state["in_float32"]:
            self.precision.set_dtype(torch.float32)
        self.precision.load_scaler_state(groups["scaler"])
