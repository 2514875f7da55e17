"""The options of a run, checked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Values

#: The draws of one run may hold this many numbers, which is 16 GB.
MAX_VALUES = 2_000_000_000
_MAX_CHAINS = 4096


class Draw(NamedTuple):
    """What a callback is shown: the number of a draw, from 0, and its value in each chain."""

    number: int
    params: tuple[Values, ...]


@dataclass
class Options:
    """How long to run, and how to be watched. `sample` describes each."""

    draws: int | None = None
    burn_in: int = 1000
    thin: int = 1
    chains: int = 4
    seed: Any = None
    target_acceptance: float | None = None
    threads: int | None = None
    progress: bool = True
    callback: Callable[[Draw], Any] | None = None

    def __post_init__(self) -> None:
        self.draws = None if self.draws is None else _whole("draws", self.draws, 1)
        self.threads = None if self.threads is None else _whole("threads", self.threads, 1)
        self.burn_in, self.thin = _whole("burn_in", self.burn_in, 0), _whole("thin", self.thin, 1)
        self.chains = _whole("chains", self.chains, 1)
        if self.chains > _MAX_CHAINS:
            raise InputError(f"chains is {self.chains:,}, but the limit is {_MAX_CHAINS:,}.")
        rate = self.target_acceptance
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < 1):
            raise InputError(f"target_acceptance is {rate!r}, but it must lie between 0 and 1.")
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be a function, not {self.callback!r}.")

    def root_generator(self) -> np.random.Generator:
        """Return the generator from which each chain's is spawned."""
        try:
            return np.random.default_rng(self.seed).spawn(1)[0]
        except (TypeError, ValueError):
            raise InputError(
                f"seed is {self.seed!r}, but it must be a whole number that is not negative, "
                "or a NumPy Generator."
            ) from None


def _whole(name: str, value: Any, least: int) -> int:
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else -1
    if not (least <= number < 1e15 and number == int(number)):
        raise InputError(f"{name} is {value!r}, but it must be a whole number, at least {least}.")
    return int(number)


def new_record(size: int, extra_rows: int, chains: int, draws: int) -> Array:
    """Return room for the draws, or refuse a run that is too large to hold."""
    problem = (
        f"{draws:,} draws of {size:,} parameters from {chains:,} chains are too many to hold{{}}. "
        "Keep fewer, with thin."
    )
    if size * chains * draws > MAX_VALUES:
        raise InputError(problem.format(f": the limit is {MAX_VALUES:,} numbers"))
    try:
        return np.empty((size + extra_rows, chains, draws))
    except MemoryError:
        raise InputError(problem.format(" in this computer's memory")) from None
