"""What the samplers ask of a model. As in `least_squares`, Python or machine code may answer."""

from __future__ import annotations

from typing import Protocol

from numpy.random import Generator

from betahat.core.values import Array
from betahat.solvers.sampling.chain import Chain


class Model(Protocol):
    """A density and the user's moves, with the random numbers of one chain."""

    @property
    def rng(self) -> Generator: ...

    def density(self, x: Array) -> float:
        """Return the log density."""

    def gradient(self, x: Array, out: Array) -> None:
        """Write the log density, and after it the gradient."""

    def fill_normal(self, out: Array) -> None:
        """Draw standard normal numbers."""

    def draw(self, move: int, x: Array, out: Array) -> bool:
        """Put what a conditional or the proposal draws from x in its place in `out`, if finite."""

    def hastings(self, s: Chain) -> float:
        """Return log q(x | trial) - log q(trial | x)."""


def density(model: Model, x: Array) -> float:
    return model.density(x)


def gradient(model: Model, x: Array, out: Array) -> None:
    model.gradient(x, out)


def fill_normal(model: Model, out: Array) -> None:
    model.fill_normal(out)


def draw(model: Model, move: int, x: Array, out: Array) -> bool:
    return model.draw(move, x, out)


def hastings(model: Model, s: Chain) -> float:
    return model.hastings(s)
