"""Defers termination signals, so that training can finish its step and save a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_termination_signals() -> Iterator[threading.Event]:
    """Yield an event that SIGINT and SIGTERM set. Only the main thread can receive them."""
    stop_event = threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {number: signal.signal(number, lambda *_: stop_event.set()) for number in signal_numbers}
    try:
        yield stop_event
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
