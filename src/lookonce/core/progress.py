"""Progress reports on standard error."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING
from weakref import WeakSet

if TYPE_CHECKING:
    from tqdm import tqdm

LOG_INTERVAL_SECONDS = 15

log = logging.getLogger(__name__)

_bars: WeakSet[tqdm] = WeakSet()


def show_progress[Item](
    items: Iterable[Item], total: int | None = None, unit: str = "image", *, log_progress: bool = False
) -> Iterable[Item]:
    """Wrap `items` in a progress bar that appears after one second, if standard error is a terminal.

    Otherwise, with `log_progress`, log the count after the first item and then every LOG_INTERVAL_SECONDS.
    """
    if not sys.stderr.isatty():
        return _log_progress(items, total, unit) if log_progress else items
    from tqdm import tqdm

    bar = tqdm(items, total=total, unit=unit, delay=1, leave=False, dynamic_ncols=True)
    _bars.add(bar)
    return bar


def clear_progress() -> None:
    """Erase the progress bars until their next update, so that a line can be printed to the terminal."""
    for bar in list(_bars):
        bar.clear()


def _log_progress[Item](items: Iterable[Item], total: int | None, unit: str) -> Iterator[Item]:
    next_log_time = time.monotonic()
    for count, item in enumerate(items, 1):
        if time.monotonic() >= next_log_time:
            log.info("%s %d%s", unit, count, "" if total is None else f" of {total}")
            next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS
        yield item
