"""A reply piece by piece, for threads and for asyncio."""

from __future__ import annotations

import copy
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Generic, NoReturn

from lodger._errors import InvalidTypeError, InvalidValueError, OutOfMemoryError
from lodger._generation import Generation
from lodger._replies import Piece, Reply, V
from lodger._waiting import POLL_MS, wait_if_long


class Reader:
    """What both kinds of stream share: a place in the pieces, and stopping the work when nobody wants them."""

    def __init__(self, generation: Generation, on_reply: Callable[[Reply], None] | None = None) -> None:
        self._generation = generation
        self._on_reply = on_reply
        self._taken = 0
        self._delivered = False

    def __del__(self) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError("A stream cannot be copied or pickled. Pass its pieces, or its reply().")

    def close(self) -> None:
        """Stops the work and ends the iteration. Any thread may call it."""
        self._generation.cancel()

    @property
    def _open(self) -> bool:
        return not (self._delivered or self._generation.cancelled)

    def _has_news(self) -> bool:
        pieces = self._generation.pieces
        # The last piece is there a moment before the reply is.
        return self._generation.ended or (self._taken < len(pieces) and not pieces[self._taken].finish_reason)

    def _take(self) -> Piece:
        if self._taken == len(self._generation.pieces):
            self._finish()
        piece = self._generation.pieces[self._taken]
        self._taken += 1
        if piece.finish_reason:
            self._finish()
        return piece

    def _finish(self) -> Reply:
        reply, error = self._generation.reply, self._generation.error
        if reply is None:
            self._delivered = True
            assert error is not None
            raise copy.copy(error)  # which stays without a traceback
        if self._open and self._on_reply:
            self._on_reply(reply)
        self._delivered = True
        return reply


class Stream(Reader, Generic[V]):
    """A reply that is being generated. Leaving a loop over it, closing it or dropping it stops the work."""

    def __init__(self, generation: Generation, on_reply: Callable[[Reply], None] | None = None) -> None:
        super().__init__(generation, on_reply)
        self._reading = threading.RLock()
        self._waiting = False
        try:
            wait_if_long(generation.request_size, generation.start)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Stream[V]:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Piece]:
        try:
            while (piece := next(self, None)) is not None:
                yield piece
        finally:
            self.close()

    def __next__(self) -> Piece:
        self._generation.handle.require_own_process()
        with self._reading:
            if self._open:
                self._wait(self._has_news)
            if not self._open:
                raise StopIteration
            return self._take()

    def reply(self) -> Reply[V]:
        """Waits for the end and gives the whole reply. If the stream was stopped, that is the reply so far."""
        self._generation.handle.require_own_process()
        with self._reading:
            self._wait(lambda: self._generation.ended)
            return self._finish()

    def _wait(self, ready: Callable[[], bool]) -> None:
        if self._waiting:  # only this thread can hold the lock
            raise InvalidValueError(
                "A signal handler cannot read the stream whose reading it has interrupted. Close it, and read it later."
            )
        try:
            self._waiting = True
            while not ready():
                self._generation.poll(POLL_MS)
        except BaseException:
            self.close()
            raise
        finally:
            self._waiting = False


class AsyncStream(Reader, Generic[V]):
    """`Stream` for asyncio. The work starts with the first wait, and also stops if a waiting task is cancelled."""

    def __init__(self, generation: Generation, on_reply: Callable[[Reply], None] | None = None) -> None:
        super().__init__(generation, on_reply)
        self._started = False
        self._waiters: list[Callable[[], object]] = []

    async def __aenter__(self) -> AsyncStream[V]:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> AsyncIterator[Piece]:
        return _AsyncLoop(self)

    async def __anext__(self) -> Piece:
        await self._wait(lambda: not self._open or self._has_news())
        if not self._open:
            raise StopAsyncIteration
        return self._take()

    async def aclose(self) -> None:
        self.close()

    async def reply(self) -> Reply[V]:
        """Waits for the end and gives the whole reply. If the stream was stopped, that is the reply so far."""
        await self._wait(lambda: self._generation.ended)
        return self._finish()

    async def _wait(self, ready: Callable[[], bool]) -> None:
        import asyncio

        self._generation.handle.require_own_process()
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(news.set)

        self._waiters.append(wake)
        try:
            self._start()
            # A reader that has fallen behind would otherwise never let another task run.
            await asyncio.sleep(0)
            while not ready():
                await news.wait()
                news.clear()
        except BaseException:
            self.close()
            raise
        finally:
            self._waiters.remove(wake)

    def _start(self) -> None:
        """A thread of its own, since many streams would fill the loop's executor and starve its other users."""
        if self._started:
            return
        self._started = True
        try:
            threading.Thread(target=_pump, args=(self._generation, self._waiters), name="lodger", daemon=True).start()
        except RuntimeError as error:
            self._generation.fail(OutOfMemoryError(f"There is no room for another stream: {error}."))


class _AsyncLoop:
    """Dies when its `async for` is left. An async generator would be finalised only later, by the event loop."""

    def __init__(self, stream: AsyncStream) -> None:
        self._stream = stream

    def __del__(self) -> None:
        self._stream.close()

    def __aiter__(self) -> _AsyncLoop:
        return self

    async def __anext__(self) -> Piece:
        return await anext(self._stream)


def _pump(generation: Generation, waiters: list[Callable[[], object]]) -> None:
    """Holds no reference to the stream, so that dropping the stream stops this too."""

    def step(work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            generation.fail(error)
        for wake in waiters.copy():
            with suppress(RuntimeError):  # its loop is closed
                wake()

    step(generation.start)
    while not generation.ended:
        step(lambda: generation.poll(-1))
