import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lookonce import load_dataset
from lookonce.models.serialization import load_model
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.distributed import DistributedContext
from lookonce.training.validation import evaluate_network
from tests.training.support import read_run_checkpoint

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


def test_two_processes_share_training_and_validation(shapes_dataset, reference_run, tmp_path):
    worker_path = Path(__file__).with_name("distributed_worker.py")
    command = [*TORCHRUN, "--nproc-per-node=2", worker_path, shapes_dataset, tmp_path, reference_run]
    subprocess.run(command, check=True, timeout=240)
    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))

    assert first["weights_hash"] == second["weights_hash"]
    assert sorted(first["train_indices"] + second["train_indices"]) == list(range(12))
    assert len(first["train_indices"]) == 6
    assert sorted(first["val_names"]) == ["0.jpg", "2.jpg"]
    assert sorted(second["val_names"]) == ["1.jpg", "3.jpg"]
    assert first["write_count"] > 0
    assert second["write_count"] == 0
    assert read_run_checkpoint(tmp_path / "run").definition.world_size == 2

    network, metadata = load_model(tmp_path / "run")
    dataset = CachedImageDataset(load_dataset(shapes_dataset).splits["val"], 64)
    expected = evaluate_network(network, dataset, list(metadata.classes), DistributedContext(torch.device("cpu"))).map
    assert expected > 0
    assert first["map"] == second["map"] == pytest.approx(expected, rel=0.05)
