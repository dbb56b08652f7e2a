"""Shows that the paper's full networks learn: each overfits a few real images, from random weights."""

import argparse
import sys
import time

import torch
from msgspec.structs import replace

from lookonce import load_dataset
from lookonce.models import build
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.labels import LabelTable
from lookonce.training.data.loader import BatchLoader
from lookonce.training.distributed import initialize_distributed
from lookonce.training.engine import TrainingEngine
from lookonce.training.recipe import select_recipe
from lookonce.training.validation import evaluate_network

TARGET_AP50 = 0.9
VALIDATION_INTERVAL = 10  # steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=("yolov1", "fast-yolo"))
    parser.add_argument("voc", help="a dataset with a trainval split")
    parser.add_argument("--images", type=int, default=4)
    parser.add_argument("--steps", type=int, default=150, help=f"the limit; it stops once AP50 exceeds {TARGET_AP50}")
    args = parser.parse_args()

    torch.manual_seed(0)
    dataset = load_dataset(args.voc)
    network = build(args.model, len(dataset.classes))
    samples = [sample for sample in dataset.splits["trainval"] if len(sample.objects) <= 2][: args.images]
    images = CachedImageDataset(samples, network.size)
    recipe = replace(
        select_recipe(args.model), batch_size=len(samples), flip_probability=0, scale_strength=0, color_strength=0
    )
    batch = BatchLoader(images, LabelTable(samples), recipe, seed=0).load_batch(0, 0, network.size)

    with initialize_distributed(None) as context:
        engine = TrainingEngine(
            network, lambda output, targets, _: network.compute_loss(output, targets, network.size), recipe, context
        )
        start_time = time.monotonic()
        for step in range(1, args.steps + 1):
            engine.run_step(batch, step / args.steps)
            losses = engine.collect_losses()
            if step % VALIDATION_INTERVAL == 0 and losses:
                ap50 = evaluate_network(engine.ema.network, images, dataset.classes, context).map50
                seconds = time.monotonic() - start_time
                print(f"step {step}, {seconds:.0f} s: loss {sum(losses[0].values()):.3f}, AP50 {ap50:.3f}", flush=True)
                if ap50 > TARGET_AP50:
                    return
    sys.exit(f"AP50 did not exceed {TARGET_AP50}")


if __name__ == "__main__":
    main()
