"""The loss that keeps an added class from being detected on the objects of the kept classes."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from lookonce.models.dense.base import DenseNetwork
from lookonce.training.exemplars import Exemplars

REPLAY_WEIGHT = 20.0  # of each level's mean cross-entropy
PROBE_PENALTY = 0.03  # of the probe's squared weights
SAMPLE_COUNT = 128  # exemplars in a step, on each level
# Each exemplar is shifted by this multiple of the difference of two others: noise with the features' covariance.
NOISE_SCALE = 0.6


class ReplayLoss:
    """Treats `exemplars` as background for the classes `trained_class_ids`.

    Args:
        network: It has a class probe.
        trained_class_ids: The added classes.
        exemplars: With the class ids of `network`, or -1. Only those of its other classes are used. None: no replay.
    """

    def __init__(self, network: DenseNetwork, trained_class_ids: Sequence[int], exemplars: Exemplars | None) -> None:
        self._network = network
        self._trained_class_ids = list(trained_class_ids)
        self._level_features: dict[int, Tensor] = {}
        if exemplars:
            is_kept = ~torch.isin(exemplars.class_ids, torch.tensor([-1, *trained_class_ids]))
            for level in exemplars.levels[is_kept].unique().tolist():
                self._level_features[level] = exemplars.features[is_kept & (exemplars.levels == level)]

    def compute_loss(self) -> Tensor:
        """Return the scalar loss of a random sample of the exemplars, plus the penalty on the probe."""
        probe = self._network.class_probe
        assert probe is not None
        probe_channels = probe.predictor.in_channels
        loss = PROBE_PENALTY * probe.predictor.weight[self._trained_class_ids].square().sum()
        for level, features in self._level_features.items():
            predictor = self._network.get_class_predictors()[level]
            first, second, third = features[torch.randint(len(features), (3, SAMPLE_COUNT))].to(loss.device)
            cells = (first + NOISE_SCALE * (second - third))[..., None, None]  # (SAMPLE_COUNT, channels, 1, 1)
            logits = probe.classify_cells(cells[:, :probe_channels])
            logits = logits + predictor(cells.narrow(1, probe_channels, predictor.in_channels))
            loss = loss + REPLAY_WEIGHT * F.softplus(logits[:, self._trained_class_ids]).sum() / SAMPLE_COUNT
        return loss
