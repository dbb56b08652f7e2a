"""Run by torchrun for test_distributed.py: trains for one epoch, and records what this process did."""

import hashlib
import json
import os
import sys
from pathlib import Path
from unittest import mock

from lookonce import train
from lookonce.training import run_directory, trainer
from lookonce.training.data import image_dataset
from lookonce.training.detection import DetectionTask

data = sys.argv[1]
output_directory = Path(sys.argv[2])
events = []
with (
    mock.patch.object(trainer, "write_checkpoint", wraps=trainer.write_checkpoint) as write_checkpoint,
    mock.patch.object(run_directory, "save_model", wraps=run_directory.save_model) as save_model,
    mock.patch.object(image_dataset, "read_image", wraps=image_dataset.read_image) as read_image,
    mock.patch.object(DetectionTask, "export_model"),
    mock.patch.object(DetectionTask, "write_report"),
):
    options = {"model": sys.argv[3], "size": 64, "batch": 2, "epochs": 1, "device": "cpu"}
    result = train(data, output_directory / "run", **options, on_step=events.append)

weights = b"".join(parameter.detach().numpy().tobytes() for parameter in events[-1].network.parameters())
read_paths = [Path(call.args[0]) for call in read_image.call_args_list]
record = {
    "weights_hash": hashlib.sha256(weights).hexdigest(),
    "train_indices": [index for event in events for index in event.batch.source_indices[:, 0].tolist()],
    "val_names": [path.name for path in read_paths if path.parent.name == "val"],
    "write_count": write_checkpoint.call_count + save_model.call_count,
    "map": result.history[-1]["map"],
}
(output_directory / f"rank{os.environ['RANK']}.json").write_text(json.dumps(record))
