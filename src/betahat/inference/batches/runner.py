"""Work through a batch in chunks: on threads or an executor, with progress, and hearing Ctrl-C.

Each row's result depends on that row alone, so none depends on how the work is divided.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numba
import numpy as np

from betahat.core.errors import InputError
from betahat.core.progress import ProgressBar
from betahat.core.values import Index
from betahat.models.batches.rows import Chunk, Rows
from betahat.models.executors import check_sendable, opened
from betahat.solvers.batch.records import cells

Job = Callable[[Chunk], Any]

#: The seconds that a chunk should take.
_CHUNK_TIME = 0.05
#: The first chunk of compiled rows. Later rows may be slower, so chunks grow by this at most.
_FIRST_ROWS, _GROWTH = 256, 8
#: An executor is given at least this many chunks where the rows allow, and at most so many at once.
_SHARES = 64
#: The most rows in a chunk.
_MOST_ROWS = 2**14


@dataclass(frozen=True)
class Runner:
    """Where a batch is to run."""

    threads: int | None = None
    executor: Any = None
    progress: bool = True

    def __post_init__(self) -> None:
        if not (self.threads is None or (isinstance(self.threads, Integral) and self.threads >= 1)):
            raise InputError(
                f"threads is {self.threads!r}, but it must be a whole number, at least 1."
            )

    def run(
        self, job: Job, rows: Rows, index: Any, out: Any, *, compiled: bool, **more: Any
    ) -> None:
        """Set `out[index]` to what `job` makes of those rows. An `index` of None means all.

        The arrays in `more` have an entry for every row, and are added to each chunk.
        """

        def read(part: Index) -> Chunk:
            return rows.read(part) | {key: values[part] for key, values in more.items()}

        with _Queue(rows, index, _FIRST_ROWS if compiled else 1, self.progress) as queue:
            if self.executor is not None:
                executor = queue.enter_context(opened(self.executor))
                check_sendable(executor, job)
                queue.size = -(-queue.total // _SHARES)
                queue.feed(lambda part: executor.submit(job, read(part)), _SHARES, out)
                return

            def work(part: Index) -> Any:
                began, result = time.perf_counter(), job(read(part))
                share = min(_CHUNK_TIME / (time.perf_counter() - began), _GROWTH)
                queue.size = max(int(share * len(part)), 1)
                return result

            # A function in Python gains nothing from threads, and may not be safe on them.
            threads = (self.threads or numba.config.NUMBA_NUM_THREADS) if compiled else 1
            if threads == 1 or queue.total <= _FIRST_ROWS:
                for part in queue.parts():
                    queue.store(out, part, work(part))
            else:
                pool = queue.enter_context(ThreadPoolExecutor(threads))
                queue.feed(lambda part: pool.submit(work, part), 2 * threads, out)


class _Queue(ExitStack):
    """The rows that are still to do, which go out in chunks of `size` at most."""

    def __init__(self, rows: Rows, index: Index | None, size: int, progress: bool) -> None:
        super().__init__()
        self._rows, self._index, self.size = rows, index, size
        self.total = rows.count if index is None else len(index)
        self._bar = ProgressBar("Batch", "rows", progress)
        self.callback(self._bar.close)

    def parts(self) -> Iterator[Index]:
        """Yield the rows of each chunk."""
        first = 0
        while first < self.total:
            # The last chunks are smaller, so that no thread is left to finish alone.
            size = min(self.size, _MOST_ROWS, max((self.total - first) // 3, 4 * _FIRST_ROWS))
            places = np.arange(first, min(first + size, self.total))
            part = self._rows.chunkful(places if self._index is None else self._index[places])
            first += len(part)
            yield part

    def feed(self, submit: Callable[[Index], Future[Any]], at_once: int, out: Any) -> None:
        """Keep some chunks under way until all are done. An interruption cancels those waiting."""
        pending: deque[tuple[Index, Future[Any]]] = deque()

        def collect(leaving: int) -> None:
            while len(pending) > leaving:
                part, future = pending[0]
                if wait([future], 0.5).done:  # a wait with no end could sleep through Ctrl-C
                    self.store(out, part, future.result())
                    pending.popleft()

        try:
            for part in self.parts():
                pending.append((part, submit(part)))
                collect(at_once - 1)
            collect(0)
        finally:
            for _, future in pending:
                future.cancel()

    def store(self, out: Any, part: Index, result: Any) -> None:
        """Put a chunk's results in their places, and count them as done."""
        whole = part[-1] - part[0] == len(part) - 1
        if out.dtype.names:  # NumPy copies records field by field, which is slow
            out, result = cells(out), cells(result)
        out[slice(part[0], part[-1] + 1) if whole else part] = result
        self._bar.advance(len(part), self.total)
