"""Initializes a network from the weights of another, whose classes may differ."""

from collections.abc import Sequence

import torch

from lookonce.core.class_names import match_class_names
from lookonce.models.base import Network

BOX_ROW = -1  # in `Network.get_class_rows`, an output that belongs to no class


@torch.no_grad()
def transfer_weights(
    source_network: Network,
    source_class_names: Sequence[str],
    target_network: Network,
    target_class_names: Sequence[str],
) -> list[str]:
    """Copy each tensor of equal name and shape, and the predictor rows of each class with a matching name.

    Returns:
        The target class names whose rows were copied.
    """
    source_weights, target_weights = source_network.state_dict(), target_network.state_dict()
    source_rows, target_rows = source_network.get_class_rows(), target_network.get_class_rows()
    for name, tensor in target_weights.items():
        is_predictor = name.rpartition(".")[0] in target_rows
        if not is_predictor and name in source_weights and source_weights[name].shape == tensor.shape:
            tensor.copy_(source_weights[name])

    source_ids = match_class_names(target_class_names, source_class_names)
    id_pairs = [(target_id, source_id) for target_id, source_id in enumerate(source_ids) if source_id >= 0]
    predictors = [layer for layer in target_rows if layer in source_rows]
    for layer in predictors:
        for target_id, source_id in [(BOX_ROW, BOX_ROW), *id_pairs]:
            target_mask = target_rows[layer] == target_id
            source_mask = source_rows[layer] == source_id
            for name in (f"{layer}.weight", f"{layer}.bias"):
                target_weights[name][target_mask] = source_weights[name][source_mask]
    return [target_class_names[target_id] for target_id, _ in id_pairs] if predictors else []
