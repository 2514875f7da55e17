"""One evaluation of one program or function. All of this may run on another machine."""

from __future__ import annotations

import hashlib
import shlex
import shutil
import socket
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from betahat.core.notes import listing
from betahat.core.values import Array, Layout, Values
from betahat.models.external import processes
from betahat.models.external.templates import Template
from betahat.models.snapshot import floats


class Outcome(NamedTuple):
    """The outputs of an evaluation, or else why it failed and where its folder was kept."""

    values: Array | None
    reason: str = ""
    folder: str = ""
    host: str = ""

    def place(self) -> str:
        return self.folder + (f" on {self.host}" if self.host != socket.gethostname() else "")

    def account(self) -> str:
        """Return the reason for a failure, and where to look."""
        return self.reason + (f" (see {self.place()})" if self.folder else "")


class FailedRunError(Exception):
    """A run gave nothing usable. The message says why, as the end of a sentence."""


@dataclass(frozen=True)
class Task:
    """A call of no arguments, for an executor.

    Attributes:
        vector: the values of all the parameters.
        needed: for each output that is due, whether it must be finite. None if that is not known.
        ticket: unique to this task.
    """

    part: Bundle | Function
    layout: Layout
    vector: Array
    needed: Any
    workdir: Path | None
    ticket: str

    def __call__(self) -> Outcome:
        try:
            return self.part.run(self)
        except Exception as error:
            return Outcome(None, explained(error))

    def checked(self, result: Any) -> Array:
        """Return the outputs as a flat array, if they are all there."""
        if result is None:
            raise FailedRunError("it gave None in place of its outputs")
        values = floats(result, "The outputs").flatten()
        if self.needed is not None:
            check_outputs(values, self.needed)
        return values


def check_outputs(values: Array, needed: Any) -> None:
    if len(values) != len(needed):
        raise FailedRunError(f"it gave {len(values):,} outputs where {len(needed):,} are due")
    if len(bad := np.flatnonzero(needed & ~np.isfinite(values))):
        raise FailedRunError(f"its outputs are not finite at index {listing(bad, 5)}")


def explained(error: Exception) -> str:
    """Return the end of a sentence that says why an evaluation failed."""
    if isinstance(error, FailedRunError):
        return str(error)
    return traceback.format_exception_only(error)[0].strip().rstrip(".")[:500]


@dataclass(frozen=True)
class Function:
    """Any callable, which takes the parameters by name or as a vector."""

    function: Callable[..., Any]
    by_name: bool

    def identity(self) -> dict[str, Any]:
        """Nothing tells what a function computes, save running it."""
        return {"command": None}

    def run(self, task: Task) -> Outcome:
        if self.by_name:
            return Outcome(task.checked(self.function(**Values(task.layout, task.vector))))
        return Outcome(task.checked(self.function(task.vector.copy())))

    def __str__(self) -> str:
        name: str = getattr(self.function, "__name__", type(self.function).__name__)
        return name.replace("<lambda>", "f")


class InputFile(NamedTuple):
    content: bytes
    mode: int

    @classmethod
    def of(cls, path: Path) -> InputFile:
        return cls(path.read_bytes(), path.stat().st_mode & 0o777 | 0o200)


@dataclass(frozen=True)
class Bundle:
    """A `Program` with the contents of its files, so that editing them cannot change a run."""

    command: tuple[str, ...]
    executable: str
    files: dict[str, InputFile]
    templates: tuple[Template, ...]
    read: Callable[[Path], Any]
    timeout: float | None
    stdin: str | None

    def identity(self) -> dict[str, Any]:
        """Return what must be the same for recorded evaluations to be of use."""
        return {
            "command": [*self.command, *(["<", self.stdin] if self.stdin else [])],
            **{f"template {t.name}": _digest(ascii(t.text).encode()) for t in self.templates},
            **{f"input file {name}": _digest(file.content) for name, file in self.files.items()},
        }

    def run(self, task: Task) -> Outcome:
        with processes.in_hand(task.ticket):
            return self._run_in_folder(task)

    def _run_in_folder(self, task: Task) -> Outcome:
        """Run in a new folder, which is kept only if the run fails."""
        if task.workdir:
            task.workdir.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="betahat-run-", dir=task.workdir))
        keep = False
        try:
            self._prepare(folder, dict(zip(task.layout.labels, task.vector.tolist(), strict=True)))
            self._execute(folder, task.ticket)
            return Outcome(task.checked(self.read(folder)))
        except Exception as error:
            reason, keep = explained(error), not processes.is_cancelled(task.ticket)
            (folder / "betahat-failure.txt").write_text(f"{reason}\n\n{traceback.format_exc()}")
            return Outcome(None, reason, str(folder), socket.gethostname())
        finally:
            if not keep:
                shutil.rmtree(folder, ignore_errors=True)

    def _prepare(self, folder: Path, values: dict[str, float]) -> None:
        for name, (content, mode) in self.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(mode)
        for template in self.templates:
            template.write(folder, values)

    def _execute(self, folder: Path, ticket: str) -> None:
        command = [self.executable, *self.command[1:]]
        try:
            status = processes.run(command, folder, self.stdin, self.timeout, ticket)
        except OSError as error:
            raise FailedRunError(f"{command[0]} could not be started: {error.strerror}") from None
        if status is None:
            raise FailedRunError(f"it was ended at the time limit of {self.timeout:g} s")
        if status:
            how = f"was killed by signal {-status}" if status < 0 else f"gave exit status {status}"
            last = (folder / "stderr.txt").read_bytes()[-300:].decode(errors="replace").strip()
            raise FailedRunError(f"it {how}{f' ({last.splitlines()[-1]})' if last else ''}")

    def __str__(self) -> str:
        return shlex.join(self.command)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
