"""The usable CPU count, and thread pools that preserve order and bound their memory."""

import functools
import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self


def get_cpu_count() -> int:
    """Return the number of CPUs that this process can use: its affinity, limited by its cgroup's CPU quota."""
    return math.ceil(min(os.process_cpu_count() or 1, read_cpu_quota()))


@functools.cache
def read_cpu_quota(root: Path = Path("/")) -> float:
    """Return the smallest CPU quota of this process's cgroup and its ancestors, in CPUs, or infinity if none is set.

    `docker run --cpus`, Kubernetes and systemd's CPUQuota set a quota, which the CPU affinity does not reflect.

    Args:
        root: The directory that contains proc/ and sys/.
    """
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:  # not Linux
        return math.inf
    quotas = [math.inf]
    for membership in memberships:
        _, controllers, cgroup_path = membership.split(":", 2)
        if not controllers:  # cgroup v2
            mount_point = root / "sys/fs/cgroup"
            file_names = ["cpu.max"]
        elif "cpu" in controllers.split(","):  # cgroup v1
            mount_point = root / "sys/fs/cgroup/cpu"
            file_names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        cgroup = Path(cgroup_path.lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):
            # A container may mount only its own cgroup, at the mount point. An unlimited quota is "max" or -1.
            with suppress(OSError, ValueError):
                fields = " ".join((mount_point / ancestor / name).read_text() for name in file_names).split()
                quota, period = map(int, fields)
                if quota > 0:
                    quotas.append(quota / period)
    return min(quotas)


def map_in_threads[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], worker_count: int, slow_item_seconds: float = math.inf
) -> Generator[Output]:
    """Yield `function(item)` for each item, in order, computed on `worker_count` threads.

    Up to 2 * `worker_count` items are read ahead. After an item that took over `slow_item_seconds` to arrive, all
    finished outputs are yielded, so that a real-time source is not delayed by the read-ahead. If iterating over `items`
    raises an exception, the outputs of the earlier items are yielded first. Closing the generator cancels the tasks
    that have not started.
    """
    iterator = iter(items)
    futures: deque[Future[Output]] = deque()
    input_error = None
    executor = ThreadPoolExecutor(worker_count)
    try:
        while True:
            start_time = time.monotonic()
            try:
                item = next(iterator)
            except StopIteration:
                break
            except Exception as error:
                input_error = error
                break
            is_slow = time.monotonic() - start_time > slow_item_seconds
            futures.append(executor.submit(function, item))
            while len(futures) > 2 * worker_count or (is_slow and futures and futures[0].done()):
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)
    if input_error:
        raise input_error


class BoundedExecutor:
    """A thread pool whose `submit` blocks while too many tasks are outstanding. Use it from one thread.

    A task's exception is raised, in submission order, by a later call to `submit`, `wait` or `close`.

    Args:
        worker_count: The number of threads. With one, tasks run in submission order.
        max_pending: The maximum number of outstanding tasks when `submit` returns.
    """

    def __init__(self, worker_count: int, max_pending: int) -> None:
        self._executor = ThreadPoolExecutor(worker_count)
        self._max_pending = max_pending
        self._futures: deque[Future[object]] = deque()

    def submit[*Arguments](self, function: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        """Schedule `function(*arguments)`, and wait for the oldest tasks until at most `max_pending` remain."""
        self._futures.append(self._executor.submit(function, *arguments))
        self.wait(self._max_pending)

    def wait(self, max_pending: int = 0) -> None:
        """Wait for the oldest tasks until at most `max_pending` remain."""
        while len(self._futures) > max_pending:
            self._futures.popleft().result()

    def close(self) -> None:
        """Run every remaining task, even after one has failed, and stop the threads."""
        with self._executor:
            self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
