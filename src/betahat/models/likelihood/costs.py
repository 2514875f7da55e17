"""A call's total as a cost to minimise, in machine code or in Python."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.models.calls import Call, real_values
from betahat.models.likelihood.stencils import Stencils
from betahat.models.likelihood.totals import CompiledTotal, Entry, compile_total
from betahat.models.snapshot import LARGE
from betahat.solvers.minimize import machine, newton, quasi_newton
from betahat.solvers.minimize.valley import Valley

#: With more parameters than this, a Hessian at every step costs more than it saves.
FEW_PARAMETERS = 50
_NO_HESSIAN = np.empty((0, 0))
_Code = tuple[int, bytes, Array, float]


class Cost:
    """`sign` times the sum of a function's values, with derivatives by differences."""

    backend = "python"
    #: Whether the derivatives are exact.
    exact = False
    #: Whether the data are so few that many steps can be taken without a look for Ctrl-C.
    quick = False

    def __init__(self, function: Callable[[Array], Any], sign: float = 1.0) -> None:
        self._function, self.sign = function, sign
        self.evaluations = 0
        self.stencils = Stencils(self.value)

    def value(self, x: Array) -> float:
        """Return the cost, or NaN where the function is undefined."""
        self.evaluations += 1
        try:
            with np.errstate(all="ignore"):
                terms = self._function(x.copy())
                return self.sign * float(
                    terms if isinstance(terms, float) else real_values(terms).sum()
                )
        except (ArithmeticError, ValueError):  # as `math` raises, at a point that nobody asked for
            return math.nan

    def values(self, points: Array) -> Array:
        """Return the cost at each point, or infinity where it is not finite."""
        costs = np.array([self.value(point) for point in points])
        return np.where(np.isfinite(costs), costs, math.inf)

    def newton(self, s: Valley, room: Array, log_limit: int) -> None:
        """Run `solvers.minimize.newton.advance`."""
        with np.errstate(all="ignore"):
            newton.advance(self, s, room, log_limit)

    def quasi_newton(self, s: Valley, room: Array, log_limit: int) -> None:
        """Run `solvers.minimize.quasi_newton.advance`."""
        with np.errstate(all="ignore"):
            quasi_newton.advance(self, s, room, _NO_HESSIAN, log_limit)

    def measure(self, s: Valley) -> None:
        s.trial_cost = self.value(s.trial)
        s.evaluations += 1

    def differentiate(self, s: Valley, hessian: Array) -> None:
        self.stencils.differentiate(s, hessian)

    def by_differences(self) -> Cost:
        """Return the same cost without exact derivatives, for where those are infinite."""
        other = Cost(self.value)
        other.backend, other.evaluations = self.backend, self.evaluations
        return other


class CompiledCost(Cost):
    """The cost and its exact derivatives, in machine code."""

    backend, exact = "compiled", True

    def __init__(self, compiled: CompiledTotal, sign: float, order: int) -> None:
        """`order` is that of the derivatives whose code is known to exist."""
        self.compiled, self.sign, self.order = compiled, sign, order
        self.evaluations = 0
        self.quick = max(compiled.sizes) <= LARGE
        self._codes: dict[int, _Code | None] = {}

    def _code(self, order: int) -> _Code | None:
        """Return the first arguments of a kernel of `machine`, or None if there is no such code."""
        if order not in self._codes:
            entry = self.compiled.entry(order)
            self._codes[order] = (
                (entry.address, entry.inputs, np.empty(entry.cells), self.sign)
                if isinstance(entry, Entry)
                else None
            )
        return self._codes[order]

    def _required(self, order: int) -> _Code:
        code = self._code(order)
        assert code
        return code

    def confirm(self, x: Array) -> bool:
        """Say whether the function agrees with its machine code at a solution."""
        return self.compiled.confirm(x, self.order)

    def value(self, x: Array) -> float:
        cost = self.values(x[None]).item()
        return cost if cost < math.inf else math.nan

    def values(self, points: Array) -> Array:
        self.evaluations += len(points)
        return machine.costs_at(*self._required(0), np.ascontiguousarray(points))

    def newton(self, s: Valley, room: Array, log_limit: int) -> None:
        if code := self._code(2):
            self._advance(machine.advance_newton, code, s, room, log_limit)
        else:
            self.by_differences().newton(s, room, log_limit)

    def quasi_newton(self, s: Valley, room: Array, log_limit: int) -> None:
        self._advance(machine.advance_quasi_newton, self._required(1), s, room, log_limit)

    def _advance(self, kernel: Any, code: Any, s: Valley, room: Array, log_limit: int) -> None:
        before = s.evaluations
        kernel(*code, s, room, log_limit)
        self.evaluations += s.evaluations - before


def compile_cost(call: Call, sign: float) -> CompiledCost | str:
    """Return a call's cost in machine code, or the construct that prevents it."""
    order = 2 if len(call.parameters.start) <= FEW_PARAMETERS else 1
    compiled = compile_total(call, order)
    if isinstance(compiled, str) and order == 2:  # perhaps only the Hessian is out of reach
        compiled = compile_total(call, order := 1)
    return compiled if isinstance(compiled, str) else CompiledCost(compiled, sign, order)
