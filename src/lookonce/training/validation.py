"""Runs a network that is being trained on the validation images. Each process takes an equal share of them."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from lookonce.core.concurrency import get_cpu_count, map_in_threads
from lookonce.core.errors import LookonceError
from lookonce.evaluation.scoring import Evaluation, convert_to_predictions, score_predictions
from lookonce.inference.postprocessing import PostProcessor
from lookonce.media.pixels import resize_image
from lookonce.metrics.tables import Predictions
from lookonce.models.base import InferenceModel, Network
from lookonce.models.devices import get_autocast_dtype
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.distributed import DistributedContext

BATCH_SIZE = 8


def iterate_outputs(
    forward: Callable[[Tensor], Sequence[Tensor]], dataset: CachedImageDataset, context: DistributedContext
) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Yield the index and the float32 outputs of each readable image in this process's share of `dataset`.

    `forward` takes (N, size, size, 3) uint8 RGB on the context's device.
    """

    def load_input(index: int) -> tuple[int, np.ndarray] | None:
        pixels = dataset.load_image(index)
        return None if pixels is None else (index, resize_image(pixels, dataset.size))

    def run_forward(pixels: Tensor, dtype: torch.dtype) -> list[np.ndarray]:
        with torch.no_grad(), torch.autocast(context.device.type, dtype, enabled=dtype != torch.float32):
            return [output.float().cpu().numpy() for output in forward(pixels)]

    inputs = map_in_threads(load_input, range(context.rank, len(dataset), context.world_size), get_cpu_count())
    for batch in itertools.batched(filter(None, inputs), BATCH_SIZE, strict=False):
        pixels = torch.from_numpy(np.stack([image for _, image in batch])).to(context.device)
        outputs = run_forward(pixels, get_autocast_dtype(context.device))
        if not all(np.isfinite(output).all() for output in outputs):
            outputs = run_forward(pixels, torch.float32)
        for row, (index, _) in enumerate(batch):
            yield index, [output[row] for output in outputs]


def evaluate_network(
    network: Network,
    dataset: CachedImageDataset,
    class_names: list[str],
    context: DistributedContext,
    class_masks: np.ndarray | None = None,
) -> Evaluation:
    """Score `network` by COCO's rules, whose ten IoU thresholds give a small set a steadier score than 0.5 alone.

    Args:
        network: In eval mode, on the context's device.
        dataset: The validation images. The result omits the unreadable ones.
        class_names: The network's C classes.
        context: Every process must call this function, and gets the same result.
        class_masks: (len(dataset), C) bool, the classes that each image is annotated for. None: all of them.

    Raises:
        LookonceError: No image is readable.
    """
    post_processor = PostProcessor(class_names).configure_for_evaluation()
    indices = []
    parts = []
    for index, (boxes, scores, *_) in iterate_outputs(InferenceModel(network), dataset, context):
        sample = dataset.samples[index]
        masked_scores = scores if class_masks is None else scores * class_masks[index]
        detections = post_processor.select_detections(boxes, masked_scores, dataset.size, sample.width, sample.height)
        parts.append(convert_to_predictions(detections, index))
        indices.append(index)

    readable_indices = np.sort(gather_validation_rows(np.array(indices)[:, None], context)[:, 0]).astype(int)
    local = Predictions.concatenate(parts)
    rows = context.all_gather_rows(np.column_stack([local.image_indices, local.class_ids, local.boxes, local.scores]))
    image_indices = np.searchsorted(readable_indices, rows[:, 0])
    predictions = Predictions(image_indices, rows[:, 1].astype(int), rows[:, 2:6], rows[:, 6])
    return score_predictions(predictions, [dataset.samples[index] for index in readable_indices], class_names, "coco")


def gather_validation_rows(rows: np.ndarray, context: DistributedContext) -> np.ndarray:
    """Return the (n, columns) `rows` of all processes, one for each readable image. Raises LookonceError if n is 0."""
    gathered_rows = context.all_gather_rows(rows.astype(float))
    if not len(gathered_rows):
        raise LookonceError("no validation image can be read")
    return gathered_rows
