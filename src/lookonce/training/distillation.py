"""Distillation: the output of a larger dense model is a second target, for every cell."""

import torch
from torch import Tensor

from lookonce.core.class_names import match_class_names
from lookonce.core.errors import UsageError
from lookonce.core.text import format_truncated_list
from lookonce.models.base import Network
from lookonce.models.dense.losses import compute_soft_target_loss
from lookonce.models.devices import get_autocast_dtype
from lookonce.models.serialization import load_model

LABEL_LOSS_WEIGHT = 0.5  # beside the teacher's weight of 1


class Teacher:
    """The frozen dense model `model`, on `device`.

    Raises:
        UsageError: It or `student` is not a dense model, or it lacks one of `class_names`.
    """

    def __init__(self, model: str, student: Network, class_names: list[str], device: torch.device) -> None:
        network, metadata = load_model(model)
        if not network.spec.family == student.spec.family == "dense":
            raise UsageError("`teacher` and `model` must both be dense models, which have the same cells")
        class_ids = match_class_names(class_names, metadata.classes)
        if unknown_names := [name for name, class_id in zip(class_names, class_ids, strict=True) if class_id < 0]:
            raise UsageError(
                f"`teacher` does not know {format_truncated_list(unknown_names)}; train it on this data first"
            )
        self._class_ids = torch.tensor(class_ids, device=device)
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._dtype = get_autocast_dtype(device)

    def add_distillation_loss(
        self, label_losses: dict[str, Tensor], output: tuple[Tensor, Tensor], images: Tensor
    ) -> dict[str, Tensor]:
        """Return the weighted `label_losses` with the term "teacher", for the student's `output` on `images`."""
        with torch.no_grad(), torch.autocast(images.device.type, self._dtype, enabled=self._dtype != torch.float32):
            boxes, scores = self._network.decode_output(self._network(images))
        losses = {name: LABEL_LOSS_WEIGHT * loss for name, loss in label_losses.items()}
        return losses | {"teacher": compute_soft_target_loss(*output, boxes, scores.index_select(2, self._class_ids))}
