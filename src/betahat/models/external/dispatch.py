"""Run batches of evaluations, here or on an executor."""

from __future__ import annotations

import uuid
from collections.abc import Generator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from betahat.core.values import Layout
from betahat.models.executors import completed
from betahat.models.external import processes
from betahat.models.external.journal import Key, unpacked
from betahat.models.external.parts import Bundle, Function, Outcome, Task, explained


@dataclass
class Dispatcher:
    """The programs whose outputs, end to end, are the model's values.

    Attributes:
        executor: None to run one evaluation at a time, in this thread.
        needed: for each part, the `needed` of its tasks.
    """

    parts: Sequence[Bundle | Function]
    layout: Layout
    executor: Executor | None
    workdir: Path | None
    needed: list[Any]

    def identity(self) -> dict[str, Any]:
        """Return the source of a journal."""
        source: dict[str, Any] = {"list of parameters": self.layout.labels}
        for number, part in enumerate(self.parts, 1):
            whose = f" (program {number})" if number > 1 else ""
            source |= {name + whose: value for name, value in part.identity().items()}
        return source

    def run(self, keys: Sequence[Key]) -> Generator[tuple[Key, Outcome], None, None]:
        """Yield each outcome as soon as it is known. Closing the iterator ends the rest."""
        tasks = [self._task(*key) for key in keys]
        if self.executor is None:
            yield from ((key, task()) for key, task in zip(keys, tasks, strict=True))
            return
        unfinished = {task.ticket for task in tasks}
        try:
            with closing(completed(self.executor, tasks)) as results:
                for index, result in results:
                    unfinished.remove(tasks[index].ticket)
                    if isinstance(result, Exception):
                        result = Outcome(None, f"the executor failed, with {explained(result)}")
                    yield keys[index], result
        finally:
            processes.cancel(unfinished)

    def _task(self, part: int, point: bytes) -> Task:
        vector, ticket = unpacked(point), uuid.uuid4().hex
        return Task(self.parts[part], self.layout, vector, self.needed[part], self.workdir, ticket)
