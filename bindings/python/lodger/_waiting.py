"""Native calls that Ctrl-C can interrupt. Python handles a signal only on the main thread, and between calls."""

import threading
from collections.abc import Callable
from typing import TypeVar

POLL_MS = 50
# Text of this size is rendered and tokenised in a few milliseconds.
_QUICK_BYTES = 1 << 16

T = TypeVar("T")


def wait_for(
    work: Callable[[], T], meanwhile: Callable[[], None] | None = None, stop: Callable[[], None] | None = None
) -> T:
    """Runs `work` on another thread. If the wait is broken, `stop` ends the work; without it, the work runs out."""
    if meanwhile is None and threading.current_thread() is not threading.main_thread():
        return work()
    results: list[T] = []
    errors: list[BaseException] = []
    running = threading.Lock()
    running.acquire()

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            running.release()

    thread = threading.Thread(target=run, name="lodger", daemon=True)
    try:
        try:
            thread.start()
        except RuntimeError:  # out of threads, or the interpreter is exiting
            return work()
        while not running.acquire(timeout=POLL_MS / 1000):
            if meanwhile:
                meanwhile()
    except BaseException:
        if stop:
            stop()
        raise
    thread.join()
    if errors:
        raise errors.pop()
    return results.pop()


def wait_if_long(size: int, work: Callable[[], T]) -> T:
    return work() if size <= _QUICK_BYTES else wait_for(work)
