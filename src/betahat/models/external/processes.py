"""Run a command, and leave none of its processes behind."""

from __future__ import annotations

import math
import os
import signal
import subprocess
import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

#: By ticket: this process's runs in hand, their commands, and the runs that must not go on.
_IN_HAND: dict[str, threading.Event] = {}
_RUNNING: dict[str, subprocess.Popen[bytes]] = {}
_CANCELLED: set[str] = set()


def run(
    command: Sequence[str], folder: Path, stdin: str | None, timeout: float | None, ticket: str
) -> int | None:
    """Return the exit status, or None if time ran out."""
    with (
        (folder / stdin if stdin else Path(os.devnull)).open("rb") as given,
        (folder / "stdout.txt").open("wb") as out,
        (folder / "stderr.txt").open("wb") as err,
    ):
        environment = {**os.environ, "PWD": str(folder)}
        process = _RUNNING[ticket] = subprocess.Popen(
            command,
            stdin=given,
            stdout=out,
            stderr=err,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        _end(process)

    # A timer, since `wait` with a timeout polls, and would add up to 50 ms to each run.
    timer = threading.Timer(min(timeout or math.inf, threading.TIMEOUT_MAX), expire)
    try:
        timer.start()
        if not is_cancelled(ticket):
            process.wait()
    finally:
        timer.cancel()
        _end(process)
        status = process.wait()
        del _RUNNING[ticket]
    return None if expired.is_set() else status


@contextmanager
def in_hand(ticket: str) -> Iterator[None]:
    """Mark the whole of a run, from making its folder to removing it, for `cancel` to wait for."""
    over = _IN_HAND[ticket] = threading.Event()
    try:
        if is_cancelled(ticket):
            raise CancelledError
        yield
    finally:
        del _IN_HAND[ticket]
        over.set()


def cancel(tickets: Collection[str]) -> None:
    """End those of these runs that this process has in hand, and return when they are over.

    Ctrl-C does not reach their sessions. Shutting down the executor is no way to wait for them: it
    may be the user's, and a pool forgets a thread that it was starting when the interrupt came.
    """
    _CANCELLED.update(tickets)
    for process in filter(None, map(_RUNNING.get, tickets)):
        _end(process)
    for over in filter(None, map(_IN_HAND.get, tickets)):
        over.wait()


def is_cancelled(ticket: str) -> bool:
    return ticket in _CANCELLED


def _end(process: subprocess.Popen[bytes]) -> None:
    """Kill the descendants, which may have left its group, and the group, which holds orphans."""
    family = []
    if process.returncode is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
    for member in family:
        with suppress(psutil.Error):
            member.kill()
    if os.name == "posix":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
