import itertools
import math
import os
import threading

import pytest

from lookonce.core import concurrency
from lookonce.core.concurrency import BoundedExecutor, get_cpu_count, map_in_threads, read_cpu_quota
from tests.helpers import write_test_file


def test_map_in_threads_is_lazy_and_ordered():
    counter = itertools.count()
    outputs = map_in_threads(lambda number: number * 2, counter, 2)
    assert list(itertools.islice(outputs, 5)) == [0, 2, 4, 6, 8]
    assert next(counter) < 12


@pytest.mark.parametrize("item_count", [0, 2, 20])
def test_map_in_threads_yields_earlier_outputs_before_input_error(item_count):
    def generate_items():
        yield from range(item_count)
        raise ValueError("invalid input")

    outputs = []
    with pytest.raises(ValueError, match="invalid input"):
        outputs.extend(map_in_threads(str, generate_items(), 2))
    assert outputs == list(map(str, range(item_count)))


def test_bounded_executor_limits_pending_tasks():
    completed = []
    with BoundedExecutor(1, max_pending=3) as executor:
        for index in range(50):
            executor.submit(completed.append, index)
            assert index + 1 - len(completed) <= 3
    assert completed == list(range(50))


def test_bounded_executor_runs_remaining_tasks_after_failure():
    completed = []
    submitted = threading.Event()
    with pytest.raises(ZeroDivisionError), BoundedExecutor(1, max_pending=3) as executor:
        executor.submit(lambda: submitted.wait() / 0)
        executor.submit(completed.append, "second")
        submitted.set()
    assert completed == ["second"]


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000\n", "pod/app/cpu.max": "400000 100000\n"}, 2),
        ("0::/pod/app", {"pod/cpu.max": "max 100000\n", "pod/app/cpu.max": "50000 100000\n"}, 0.5),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": "300\n", "cpu/cpu.cfs_period_us": "100\n"}, 3),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, math.inf),
        (None, {}, math.inf),
    ],
    ids=["v2", "v2-unlimited", "v2-parent", "v2-child", "v1-container", "v1-unlimited", "no-cgroups"],
)
def test_read_cpu_quota(tmp_path, membership, files, expected):
    if membership:
        write_test_file(tmp_path / "proc/self/cgroup", membership + "\n")
    for name, content in files.items():
        write_test_file(tmp_path / "sys/fs/cgroup" / name, content)
    assert read_cpu_quota(tmp_path) == expected


@pytest.mark.parametrize(("quota", "expected"), [(0.5, 1), (2.5, 3), (100, 64), (math.inf, 64)])
def test_get_cpu_count_applies_quota(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(concurrency, "read_cpu_quota", lambda: quota)
    assert get_cpu_count() == expected
