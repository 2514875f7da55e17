"""A family and a link as machine code, with the derivatives that the compiler takes of them."""

from __future__ import annotations

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from betahat.compiler import tracing  # noqa: F401  (it fills the tracer's tables)
from betahat.compiler.derivatives import tangents
from betahat.compiler.emitter import Signature
from betahat.compiler.entries import Rows
from betahat.compiler.graph import Node
from betahat.compiler.routine import Code, vector_width
from betahat.compiler.tape import NUMBER, Step, Tape, to_graph
from betahat.compiler.tracer import Tracer
from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.models.regression.families import Family, NegativeBinomial, negative_binomial
from betahat.models.regression.links import Link
from betahat.solvers.glm.problem import Law
from betahat.solvers.glm.tiles import TILE
from betahat.solvers.scans import all_finite

_ANY_THETA = negative_binomial(math.nan)


def law_for(family: Family, link: Link, *, firth: bool = False) -> Law:
    """Return the law. With `firth`, MEAN and SLOPE hold two derivatives of log(EXPECTED)."""
    if not (family.built_in and link.built_in):
        return _law(family, link, firth)  # traced anew, in case a closure has changed
    if isinstance(family, NegativeBinomial):
        return _built_in(_ANY_THETA, link, firth)._replace(theta=family.theta or 0.0)
    return _built_in(family, link, firth)


def _law(family: Family, link: Link, firth: bool) -> Law:
    means = max(family.means[0], link.means[0]), min(family.means[1], link.means[1])
    with np.errstate(all="ignore"):
        etas = means if means[1] == -means[0] == math.inf else link.function(np.array(means, float))
        at_zero = float(link.inverse(np.zeros(1))[0])
    low, high = float(etas[0]), float(etas[1])
    if not (low < high or high < low):
        raise InputError(
            f"The link {link.name} is {low} and {high} at the ends of the means, {means[0]} and "
            f"{means[1]}. If it gives only some of those, say which, as in means=(0, 1)."
        )
    canonical = link.built_in and link.name == family.canonical
    try:
        code = _compile(_trace(family, link), min(low, high), max(low, high), canonical, firth)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The family {family.name} with the link {link.name} cannot be compiled: {error}. "
            "Write both with arithmetic, np.where and the ufuncs of NumPy or scipy.special."
        ) from error
    addresses = code.addresses["prepare"], code.addresses["rows"], code.scratch_cells([1, TILE])
    return Law(
        code=addresses,
        owner=code,
        theta=family.theta or 0.0,
        canonical=canonical,
        unit=float(0 < abs(at_zero) < math.inf),
        means=means,
        etas=(low, high),
        anchor=partial(_anchor, family, link, means),
        linear=canonical and link.name == "identity",
    )


_built_in = lru_cache(maxsize=None)(_law)


def _trace(family: Family, link: Link) -> tuple[Step, ...]:
    """Return steps whose last one joins eta, y, the deviance, the mean and the variance."""
    tape, shape = Tape(1), (TILE,)
    eta, y = (Tracer(tape, tape.column(np.zeros(shape)), shape) for _ in range(2))
    if isinstance(family, NegativeBinomial):
        family = negative_binomial(Tracer(tape, 0))
    parts = family.deviance_at(y, eta, link), link.inverse(eta), family.variance_at(eta, link)
    places = [(part if isinstance(part, Tracer) else eta * 0 + part).index for part in parts]
    if tape.failure or len(tape.columns) > 2:
        raise tape.failure or ValueError("it holds an array of data")
    # As constants, equal numbers are seen to be so, and what is computed from them is shared.
    numbers = iter(tape.numbers)
    steps = [("constant", 0, float(next(numbers))) if s == NUMBER else s for s in tape.steps]
    return (*steps, ("join", 1, eta.index, y.index, *places))


@lru_cache(maxsize=64)
def _compile(
    steps: tuple[Step, ...], low: float, high: float, canonical: bool, firth: bool
) -> Code:
    eta, y, deviance, mean, variance = to_graph(steps, len(steps) - 1).args
    graph = eta.graph

    def derivative(node: Node) -> Node:
        return tangents([node], {eta: graph.operand(1)})[0] or graph.operand(0)

    def where_less(a: Any, b: Any, value: Node, otherwise: float) -> Node:
        return graph.apply("where", graph.apply("less", a, b), value, otherwise)

    score, slope = derivative(deviance) * -0.5, derivative(mean)
    expected = where_less(0, variance, slope * (slope / variance), 0)
    observed = expected if canonical else -derivative(score)
    pearson = where_less(0, variance, (y - mean) * ((y - mean) / variance), 0)
    if firth:
        mean = where_less(1e-150, expected, derivative(expected) / expected, 0)
        slope = derivative(mean)
    deviance = where_less(low, eta, where_less(eta, high, deviance, math.inf), math.inf)
    outputs = [score, observed, expected, mean, slope, pearson]
    return Code(Rows(deviance, outputs, Signature(len(outputs), 2, 2), vector_width()))


def _anchor(
    family: Family, link: Link, means: tuple[float, float], y: Array, weights: Array
) -> Array:
    """Return an eta near each y. Where the link can give none, it is that of a typical mean."""
    with np.errstate(all="ignore"):
        start = family.start(y, weights if weights.size else 1.0)
        eta = np.array(link.function(start), float)
        if all_finite(eta) and start.min() > means[0]:
            return eta
        valid = np.isfinite(eta) & (start > means[0]) & (start < means[1])
        typical = start[valid].mean() if valid.any() else 0.5
        return np.where(valid, eta, link.function(np.array([typical])))
