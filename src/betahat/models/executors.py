"""Send work to whatever the user gave as `executor=`: a standard executor, or Dask."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from betahat.core.errors import InputError

Result = TypeVar("Result")


def cluster_module(name: str) -> Any:
    """Import `distributed` or `dask_jobqueue`, or say how to get it."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f'A cluster needs {name}: install betahat with "[cluster]".') from None


@contextmanager
def opened(executor: Any) -> Iterator[Executor]:
    """Give an `Executor` for one of those, a Dask client or cluster, or a scheduler's address.

    Only what is opened here is closed afterwards.
    """
    with ExitStack() as stack:
        if isinstance(executor, str) or hasattr(executor, "scheduler_address"):
            executor = stack.enter_context(_client(executor))
        # Whoever holds a client has imported Dask, so there is no need to do so here.
        if (dask := sys.modules.get("distributed")) and isinstance(executor, dask.Client):
            executor = executor.get_executor(pure=False)  # or equal calls would share one result
        if isinstance(executor, type) or not hasattr(executor, "submit"):
            raise InputError(
                f"executor is {executor!r}, but it must be a concurrent.futures.Executor, a Dask "
                "client or cluster, or the address of a Dask scheduler."
            )
        yield executor


def check_sendable(executor: Executor, job: object) -> None:
    """Refuse a job that a pool of processes could not be sent. Dask can send any function."""
    if isinstance(executor, futures.ProcessPoolExecutor):
        try:
            pickle.dumps(job)
        except (AttributeError, TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"A pool of processes must be able to pickle the model ({error}). Define its "
                "function with def, at the top level of a module."
            ) from None


def _client(cluster: Any) -> Any:
    try:
        return cluster_module("distributed").Client(cluster, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot use the Dask scheduler {cluster}: {error}") from None


def completed(
    executor: Executor, tasks: Sequence[Callable[[], Result]]
) -> Generator[tuple[int, Result | Exception], None, None]:
    """Submit all the tasks at once, and yield each one's index and result as it finishes.

    A task that raises, or that the executor loses, yields the exception. Closing the iterator
    cancels the tasks that have not begun.
    """
    pending: dict[Future[Result], int] = {}
    finished: SimpleQueue[Future[Result]] = SimpleQueue()
    try:
        for index, task in enumerate(tasks):
            try:
                future = executor.submit(task)
            except Exception as error:
                yield index, error
            else:
                pending[future] = index
                future.add_done_callback(finished.put)
        while pending:
            with suppress(Empty):  # a wait with no end could sleep through Ctrl-C
                future = finished.get(timeout=0.5)
                yield pending.pop(future), _result(future)
    finally:
        for future in pending:
            future.cancel()


def _result(future: Future[Result]) -> Result | Exception:
    try:
        return future.result()
    except Exception as error:
        return error
