"""The optimizers of a recipe behind one interface, with their state by parameter name."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from lookonce.training.muon import Muon
from lookonce.training.recipe import Recipe

SGD_MOMENTUM = 0.9


class CombinedOptimizer:
    """SGD, AdamW, or Muon for the hidden convolutions with AdamW for the other parameters.

    Args:
        network: On its device, in channels-last layout. Frozen parameters are excluded.
        recipe: Selects the optimizers and the weight decay.
        compute_dtype: The precision of the forward pass.
    """

    def __init__(self, network: nn.Module, recipe: Recipe, compute_dtype: torch.dtype) -> None:
        self.parameters = {name: value for name, value in network.named_parameters() if value.requires_grad}
        muon_names = _find_hidden_weights(network) if recipe.optimizer == "muon" else set()
        muon_parameters = {name: value for name, value in self.parameters.items() if name in muon_names}
        other_parameters = {name: value for name, value in self.parameters.items() if name not in muon_names}
        groups = _group_parameters(other_parameters, recipe)

        self.optimizers: list[torch.optim.Optimizer] = []
        if recipe.optimizer == "sgd":
            self.optimizers.append(torch.optim.SGD(groups, momentum=SGD_MOMENTUM, fused=True))
            for parameter in other_parameters.values():
                # Fused SGD leaves this buffer uninitialized if its first step is skipped.
                self.optimizers[0].state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        else:
            betas = (0.9, 0.99 if recipe.optimizer == "muon" else 0.999)
            self.optimizers.append(torch.optim.AdamW(groups, betas=betas, fused=True))
        if muon_parameters:
            dtype = torch.bfloat16 if compute_dtype == torch.bfloat16 else torch.float32
            self.optimizers.append(Muon(_group_parameters(muon_parameters, recipe), dtype))
        self._optimizer_by_name = {name: self.optimizers[name in muon_names] for name in self.parameters}

    def zero_gradients(self) -> None:
        """Release every gradient."""
        for optimizer in self.optimizers:
            optimizer.zero_grad()

    def apply_gradients(self, learning_rate: float, is_skipped: Tensor) -> None:
        """Update the parameters, unless the float scalar `is_skipped` is 1. The host does not wait for its value."""
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["learning_rate_scale"] * learning_rate
            # MPS trains in float32, where a non-finite step ends the run, so its fused kernels need no `found_inf`.
            if not is_skipped.is_mps or isinstance(optimizer, Muon):
                optimizer.found_inf = is_skipped  # type: ignore[attr-defined]
            optimizer.step()

    def get_state(self, parameter_name: str) -> dict[str, Tensor]:
        """Return the optimizer's tensors for one parameter."""
        return self._optimizer_by_name[parameter_name].state[self.parameters[parameter_name]]

    def load_state(self, parameter_name: str, state: Mapping[str, Tensor]) -> None:
        """Restore the result of `get_state`."""
        parameter = self.parameters[parameter_name]
        for key, value in state.items():
            # A fused optimizer requires each moment to have the memory layout of its parameter.
            restored = (
                value.to(parameter.device, copy=True) if key == "step" else torch.empty_like(parameter).copy_(value)
            )
            self.get_state(parameter_name)[key] = restored


def _find_hidden_weights(network: nn.Module) -> set[str]:
    """Return the weight names of the convolutions that are not depthwise, the first layer or a predictor (biased)."""
    return {
        f"{name}.weight"
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d) and layer.weight.shape[1] > 3 and layer.bias is None
    }


def _group_parameters(parameters: Mapping[str, nn.Parameter], recipe: Recipe) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for name, parameter in parameters.items():
        learning_rate_scale = recipe.backbone_learning_rate_scale if name.startswith("backbone.") else 1
        weight_decay = recipe.weight_decay if parameter.ndim > 1 else 0
        groups[learning_rate_scale, weight_decay].append(parameter)
    return [
        {"params": members, "learning_rate_scale": learning_rate_scale, "weight_decay": weight_decay}
        for (learning_rate_scale, weight_decay), members in groups.items()
    ]
