"""The processes that train together under torchrun. Without torchrun, the world size is 1."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import distributed

from lookonce.inference.config import parse_device
from lookonce.models.devices import select_device


@dataclass(frozen=True)
class DistributedContext:
    """This process's device and rank. Every process must call each method, in the same order."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes files."""
        return self.rank == 0

    def wait_for_all(self) -> None:
        """Return when every process has called this."""
        self.all_reduce_max(0)

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each value over the processes. This does not wait for the device."""
        if self.world_size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def all_gather_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return every process's (n, columns) float64 array, concatenated in rank order. n may differ."""
        if self.world_size == 1:
            return rows
        counts = self.all_reduce_max(*(len(rows) * (rank == self.rank) for rank in range(self.world_size)))
        gathered = np.zeros((int(sum(counts)), rows.shape[1]))
        start = int(sum(counts[: self.rank]))
        gathered[start : start + len(rows)] = rows
        distributed.all_reduce(torch.from_numpy(gathered))
        return gathered

    def broadcast_tensors(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite `tensors` with those of the main process."""
        if self.world_size > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, 0)


@contextmanager
def initialize_distributed(device_name: str | None) -> Iterator[DistributedContext]:
    """Select the device, and join torchrun's process group if there is one."""
    device = select_device(parse_device(device_name))
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
