"""YOLOv1 (Redmon et al., 2016). In the paper's order: targets.py, networks.py, losses.py, decoding.py."""

from typing import TYPE_CHECKING, Any

from lookonce.models.yolov1.decoding import decode
from lookonce.models.yolov1.losses import LossTerms, loss
from lookonce.models.yolov1.targets import convert_target_to_output, encode_targets

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["LossTerms", "convert_target_to_output", "decode", "encode", "loss"]


def encode(boxes: Any, class_ids: Any, S: int = 7, B: int = 2, C: int = 20) -> Tensor:
    """Return the target tensor (S, S, 5B + C) of one image.

    Args:
        boxes: (M, 4) as (cx, cy, w, h) in image fractions; a list, an array or a tensor.
        class_ids: (M,), from 0 to C - 1.

    Raises:
        ValueError: A coordinate or a class id is out of range.
    """
    import torch

    boxes, class_ids = (
        values.detach().cpu().numpy() if torch.is_tensor(values) else values for values in (boxes, class_ids)
    )
    return torch.from_numpy(encode_targets(boxes, class_ids, S, B, C))
