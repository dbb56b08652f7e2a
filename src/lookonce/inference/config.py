"""The options that select and configure a runtime, and the one parser of device names."""

import re
from dataclasses import dataclass

from lookonce.core.arguments import check_integer
from lookonce.core.concurrency import get_cpu_count
from lookonce.core.errors import UsageError

PRECISIONS = ("auto", "float32", "bfloat16", "int8")
MAX_THREADS = 1024

_DEVICE_PATTERN = re.compile(r"(?P<type>[a-z]+)(?:[:.](?P<index>[0-9]{1,4}))?")


@dataclass(frozen=True)
class Device:
    """A device type such as "cpu" or "cuda", and optionally its index. `str(device)` is torch's notation."""

    type: str
    index: int | None = None

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"


def parse_device(device: object) -> Device | None:
    """Parse "cpu", "cuda:1", "GPU.1", a torch.device, or a bare number, which is a CUDA index. None stays None.

    Raises:
        UsageError: The syntax is invalid. Whether the device exists is checked by the runtime.
    """
    if device is None or device == "":
        return None
    name = str(device).strip().lower()
    match = _DEVICE_PATTERN.fullmatch(f"cuda:{name}" if name.isdecimal() else name)
    if match is None:
        raise UsageError(f"`device` must be one device, such as cpu, cuda, cuda:1 or mps, got {device!r}")
    has_index = match["index"] is not None and match["type"] != "cpu"
    return Device(match["type"], int(match["index"]) if has_index else None)


@dataclass(frozen=True)
class RuntimeConfig:
    """How to run a model.

    Attributes:
        runtime: "auto", or a name in `runtimes.factory.RUNTIMES`.
        device: None lets the runtime select it.
        precision: One of PRECISIONS.
        threads: The number of CPU threads. None uses the available CPUs.
    """

    runtime: str = "auto"
    device: Device | None = None
    precision: str = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise UsageError(f"`precision` must be one of {', '.join(PRECISIONS)}, got {self.precision!r}")
        if self.threads is not None:
            check_integer("threads", self.threads, 1, MAX_THREADS)

    @property
    def thread_count(self) -> int:
        """`threads`, or by default the available CPUs, within the container's CPU quota."""
        return int(self.threads or get_cpu_count())
