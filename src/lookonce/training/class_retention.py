"""Keeps the classes of the initial model: only the class probe and the predictor rows of the others are trained.

The features, the boxes and the scores of the kept classes stay exactly as they were.
"""

import logging
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lookonce.core.class_names import match_class_names
from lookonce.core.errors import UsageError
from lookonce.datasets.training_data import TrainingData
from lookonce.models.base import Network
from lookonce.models.dense.base import DenseNetwork
from lookonce.training.exemplars import Exemplars, collect_exemplars, read_exemplars
from lookonce.training.initialization import InitialModel

NORMALIZATION_IMAGE_COUNT = 32

log = logging.getLogger(__name__)


def select_trained_class_ids(
    data: TrainingData, new_classes: Collection[str], keep_classes: bool | None, network: Network
) -> tuple[int, ...] | None:
    """Return the ids of the only classes to train, or None to train the whole network.

    Args:
        data: The run's classes and their boxes.
        new_classes: Those that the initial model does not know.
        keep_classes: None keeps the known classes if one of them has no training box.
        network: The initial network.

    Raises:
        UsageError: Classes must be kept, but `network` is not of the dense family.
    """
    has_boxes = data.labeled_classes.any(0)
    is_new = np.isin(data.classes, list(new_classes))
    if keep_classes is False or (keep_classes is None and (has_boxes | is_new).all()):
        return None
    if network.spec.family != "dense":
        raise UsageError(
            f"{network.architecture} cannot keep its classes, because they share one confidence. Use a dense model, "
            "or train every layer with `keep_classes=False`, which unlearns the classes that have no box"
        )
    is_trained = is_new if (is_new & has_boxes).any() else is_new | has_boxes
    return tuple(np.flatnonzero(is_trained).tolist())


def prepare_class_addition(
    initial_model: InitialModel, data: TrainingData, size: int, trained_class_ids: Sequence[int]
) -> Exemplars | None:
    """Give the dense network of `initial_model` a class probe, and return its exemplars with the class ids of `data`.

    Raises:
        InputError: The file of the exemplars is damaged.
    """
    network = initial_model.network.eval()
    assert isinstance(network, DenseNetwork)
    if network.class_probe is None:
        features = collect_exemplars(network, data.train, size, NORMALIZATION_IMAGE_COUNT, trained_class_ids).features
        network.add_class_probe().fit_normalization(features[:, : network.backbone.channels[-1]])
    if initial_model.path is None:
        return None
    exemplars = read_exemplars(initial_model.path, network, len(initial_model.source_classes))
    if exemplars is None:
        log.warning(
            "%s has no .exemplars file beside it, so the new classes are not trained against the kept ones. "
            "Add unlabeled images of similar kept classes to the data",
            initial_model.path,
        )
        return None
    class_ids = torch.tensor([*match_class_names(initial_model.source_classes, data.classes), -1])
    return Exemplars(exemplars.features, exemplars.levels, class_ids[exemplars.class_ids])


def freeze_other_classes(network: Network, trained_class_ids: Sequence[int]) -> None:
    """Freeze `network`, which is on its device, except the predictor rows of `trained_class_ids`.

    The other rows get a zero gradient, so the optimizer must not apply weight decay.
    """
    network.eval().requires_grad_(False)
    for layer_name, class_rows in network.get_class_rows().items():
        is_trained = torch.isin(class_rows, torch.tensor(trained_class_ids))
        for parameter in network.get_submodule(layer_name).parameters():
            row_mask = is_trained.to(parameter.device).reshape(-1, *[1] * (parameter.ndim - 1))
            parameter.requires_grad_(True).register_hook(partial(Tensor.mul, other=row_mask))
