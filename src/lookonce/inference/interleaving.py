"""Runs several generators at once, so that one that blocks does not delay the others."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

JOIN_TIMEOUT_SECONDS = 2.0  # a thread that is blocked on a connection is a daemon, and exits after its own timeout


def interleave_in_threads[Item](
    generators: Sequence[Generator[Item]], interrupt: Callable[[], None]
) -> Generator[Item]:
    """Yield the items of all generators in the order of arrival. Each generator runs on its own thread.

    A generator advances only after the consumer has taken its previous item, so no backlog builds up. An exception in
    a generator is raised here.

    Args:
        generators: The producers.
        interrupt: Called when iteration ends, to unblock the generators that are waiting for input.
    """
    # An entry is (item, the producer's semaphore), an exception, or None when a generator is exhausted.
    entries = queue.SimpleQueue[tuple[Item, threading.Semaphore] | BaseException | None]()
    semaphores = [threading.Semaphore(0) for _ in generators]
    stop_event = threading.Event()

    def run_generator(generator: Generator[Item], semaphore: threading.Semaphore) -> None:
        try:
            with closing(generator):
                for item in generator:
                    entries.put((item, semaphore))
                    semaphore.acquire()
                    if stop_event.is_set():
                        break
        except BaseException as error:
            entries.put(error)
        entries.put(None)

    threads = [
        threading.Thread(target=run_generator, args=arguments, daemon=True)
        for arguments in zip(generators, semaphores, strict=True)
    ]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:
            while (entry := entries.get()) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                item, semaphore = entry
                semaphore.release()
                yield item
    finally:
        stop_event.set()
        for semaphore in semaphores:
            semaphore.release()
        interrupt()
        deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
