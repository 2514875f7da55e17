"""The density that the samplers see: a user's function with its priors, free of bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.compiler.tape import Tape
from betahat.compiler.tracer import lift, shape_of
from betahat.compiler.tracing import parameter_array
from betahat.core.errors import InputError
from betahat.core.options import check_names
from betahat.core.values import Array
from betahat.models.calls import Call, VectorCall, real_values
from betahat.models.parameters import Parameters
from betahat.models.sampling.transforms import Transform

if TYPE_CHECKING:
    from betahat.models.distributions.density import Distribution

#: A start on a bound is moved inside by this share of the room, as its transform is infinite.
_NUDGE = 1e-3
#: The elements of a longer vector are transformed together, and not one by one.
_SHORT = 12


class Target:
    """The log density of the samplers' vector u, which is the free parameters transformed.

    Where a bounded parameter is not transformed, the density is zero outside its bounds.

    Attributes:
        low, high: the bounds of the free parameters, within the support of their priors.
        start: the value of u at the start.
        branches: whether the function was seen, when traced, to choose minus infinity.
        counts: the parameters that are passed as integers when they are whole, to serve as indices.
    """

    def __init__(self, call: Call, priors: Mapping[str, Distribution], transformed: Any) -> None:
        """`transformed` is true, for all the free parameters or for each, to transform it."""
        self.call, self.parameters, self.priors = call, call.parameters, priors
        self.low, self.high = _limits(call.parameters, priors)
        self._ends = np.where(transformed, [self.low, self.high], [[-math.inf], [math.inf]])
        self.transform = Transform(*self._ends)
        self._bounded = np.isfinite(self.low) | np.isfinite(self.high)
        self._any_bounded = bool(self._bounded.any())
        self.start = self.transform.inverse(self._inside(call.parameters.start))
        self.branches = False
        self.counts: frozenset[str] = frozenset()

    def _inside(self, start: Array) -> Array:
        if not self._any_bounded:
            return start.copy()
        start = np.clip(start, self.low, self.high)  # a prior may exclude it
        inwards = (start == self.low) * 1.0 - (start == self.high)
        room = np.minimum(self.high - self.low, np.maximum(abs(start), 1))
        return np.asarray(start + _NUDGE * room * inwards * self.transform.bounded)

    def natural(self, u: Array) -> Array:
        """Return the free parameters."""
        return np.asarray(self.transform.forward(u)[0])

    def arguments(self, x: Array) -> Any:
        """Return each parameter's value in order, given the free ones."""
        arguments = self.parameters.arguments(x)
        if not self.counts:
            return arguments
        named = zip(self.parameters.layout.names, arguments, strict=True)
        return [_integers(value) if name in self.counts else value for name, value in named]

    def describe(self, u: Array) -> str:
        """Return "a = 1, b = 2" for a message."""
        return self.parameters.describe(self.natural(u))

    def plain(self, u: Array) -> float:
        """Return the log density. The function is never called outside the bounds."""
        x, total = u, 0.0
        if self._any_bounded:
            x, log_slopes = self.transform.forward(u)
            if self._excludes(x):
                return -math.inf
            total = float(np.add.reduce(log_slopes)) if self.transform else 0.0
        if self.priors:
            total += self._log_prior(self.parameters.arguments(x))
        try:
            value = self.call.at(self.arguments(x)) if self.counts else self.call.plain(x)
        except OverflowError:  # from `math`, where NumPy would have gone on
            return math.nan
        return total + (value if isinstance(value, float) else _one_number(value))

    def _excludes(self, x: Array) -> bool:
        if not np.count_nonzero((x <= self.low) | (x >= self.high)):
            return False
        # A transformed parameter is on a bound only by rounding.
        on_bound = self.transform.bounded & ((x == self.low) | (x == self.high))
        return bool((on_bound | (x < self.low) | (x > self.high)).any())

    def traced(self, tape: Tape) -> Any:
        """Return `plain` for a trace."""
        call, size = self.call, self.parameters.free.size
        whole = isinstance(call, VectorCall) and not (self.priors or self.parameters.fixed)
        if whole and (size > _SHORT or not self._any_bounded):
            x, total, inside = self._part(parameter_array(tape, 0, (size,)), slice(None), (size,))
            before, value = len(tape.numbers), lift(call.function(x))
        else:
            arguments, total, inside = self.named_tracers(tape)
            total = total + self._log_prior(arguments) if self.priors else total
            before, value = len(tape.numbers), lift(call.at(arguments))
        constants = [value] if isinstance(value, float) else []
        self.branches |= -math.inf in [*tape.numbers[before:], *constants]
        value = np.reshape(value, ()) if shape_of(value) else value
        value = value + total if self.transform or self.priors else value
        return value if inside is True else np.where(inside, value, -math.inf)

    def named_tracers(self, tape: Tape) -> tuple[list[Any], Any, Any]:
        """Return each parameter in order, the log Jacobian, and whether all are in bounds."""
        parameters, free = self.parameters, self.parameters.free
        named = dict(zip(parameters.layout.names, parameters.tracers(tape), strict=True))
        total, inside = 0.0, True
        for (name, place), shape in zip(free.places.items(), free.shapes, strict=True):
            if self._any_bounded and self._bounded[place].any():
                named[name], log_slope, own = self._part(named[name], place, shape)
                total, inside = total + log_slope, own if inside is True else inside & own
        return parameters.complete(named[name] for name in free.names), total, inside

    def _part(self, u: Any, place: int | slice, shape: tuple[int, ...]) -> tuple[Any, Any, Any]:
        """Return `named_tracers` for a scalar or an array."""
        transform = Transform(*self._ends[:, place].reshape(2, *shape))
        x, log_slopes = transform.forward(u)
        inside: Any = True
        if (self._bounded[place].reshape(shape) != transform.bounded).any():
            inside = (x >= self.low[place].reshape(shape)) & (x <= self.high[place].reshape(shape))
            inside = np.all(inside) if shape else inside
        return x, np.sum(log_slopes), inside

    def _log_prior(self, arguments: Any) -> Any:
        named = dict(zip(self.parameters.layout.names, arguments, strict=True))
        return sum(np.sum(prior.logpdf(named[name])) for name, prior in self.priors.items())


def _limits(parameters: Parameters, priors: Mapping[str, Distribution]) -> Array:
    """Return rows of lower and of upper bounds, narrowed to the support of the priors."""
    limits = parameters.limits()
    for name, prior in priors.items():
        place, (low, high) = parameters.free.places[name], prior.support
        limits[0, place] = np.maximum(limits[0, place], np.ravel(low).squeeze())
        limits[1, place] = np.minimum(limits[1, place], np.ravel(high).squeeze())
        if not np.all(limits[0, place] < limits[1, place]):
            raise InputError(f"The prior of {name}, {prior}, is zero everywhere within its bounds.")
    return limits


def read_priors(prior: Mapping[str, Any] | None, parameters: Parameters) -> dict[str, Distribution]:
    """Return the distribution for each name, given as one or as text such as "normal(0, 1)"."""
    if prior is None:
        return {}
    from betahat.models.distributions.density import Distribution
    from betahat.models.distributions.formula import read_distribution

    if not isinstance(prior, Mapping):
        raise InputError('prior must look like {"k": "lognormal(0, 1)"}.')
    check_names("prior", prior, parameters.layout.names)
    priors = {name: read_distribution(p) if isinstance(p, str) else p for name, p in prior.items()}
    for name, found in priors.items():
        if name not in parameters.free.names:
            raise InputError(f"{name} is not free to vary, so it cannot have a prior.")
        if not isinstance(found, Distribution) or found.discrete:
            raise InputError(
                f'The prior of {name} must be a continuous distribution, as text such as "normal('
                f'0, 1)" or from betahat.distributions, not {found!r}.'
            )
    return priors


def tentatively(function: Callable[[Array], float], u: Array) -> float:
    """Call a function at a point of our own choosing, where the user's code may well fail."""
    try:
        return function(u)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return math.nan


def _integers(value: Any) -> Any:
    if not value.shape:
        return int(value) if value.is_integer() else value
    return value.astype(np.intp) if (value == np.rint(value)).all() else value


def _one_number(value: Any) -> float:
    values = real_values(value)
    if values.size != 1:
        raise InputError(
            f"The log density must be one number, but it has shape {values.shape}. "
            "Sum the terms for the rows, and then add any prior."
        )
    return float(values.item())
