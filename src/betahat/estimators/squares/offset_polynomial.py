"""A model that turns out to be a polynomial, in a predictor too far from zero for its powers."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.notes import warn
from betahat.core.values import Array, Layout
from betahat.inference.estimate import Description
from betahat.inference.linear.estimate import LstsqEstimate
from betahat.models.linear.model import HIGHEST_DEGREE, PolynomialModel
from betahat.models.squares.exploration import guarded, hushed
from betahat.models.squares.residuals import Model
from betahat.results.fit import Fit


class NamedPolynomial(PolynomialModel):
    """A polynomial in the user's own words."""

    def __init__(
        self, exponents: Array, layout: Layout, text: str, arguments: tuple[str, str]
    ) -> None:
        super().__init__(exponents, arguments[:1])
        self.layout, self._text, self.arguments = layout, text, arguments

    def stored(self) -> dict[str, object]:
        own = {"layout": self.layout, "text": self._text, "arguments": self.arguments}
        return {"exponents": super().stored()["exponents"], **own}

    def formula(self) -> str:
        return self._text


def as_polynomial(model: Model, about: Description) -> Fit | None:
    """Return the fit by the solver of `polyfit`, which never rounds the powers, if that applies."""
    parameters, x = model.parameters, model.key
    if not (x.size and parameters.simple and len(model.observations.shape) == 1):
        return None
    with hushed():
        powers = None if parameters.bounds.size else _powers(model, x)
    if powers is None:
        return None
    arguments = about.predictors[0][0], about.response
    polynomial = NamedPolynomial(powers[None], parameters.layout, about.model, arguments)
    estimate = LstsqEstimate(polynomial, x[:, None], model.observations)
    warn(estimate.notes)
    return Fit(estimate)


def _powers(model: Model, x: Array) -> Array | None:
    """Return the power of x that each parameter multiplies, if the model is just their sum."""
    size, used = len(model.parameters.start), model.observations.used
    if size > HIGHEST_DEGREE:
        return None
    values, x = guarded(model, model.parameters.start), x[used]
    row = np.argmax(abs(x))
    unit_values = [values(point)[used][row] for point in np.eye(size)]
    powers = np.rint(np.log(np.abs(unit_values)) / math.log(abs(x[row]) or 1))
    if not (len(set(powers)) == size and ((powers >= 0) & (powers <= HIGHEST_DEGREE)).all()):
        return None
    for sign in (1, -1):
        point = sign * (1 + np.arange(size) / 3) / x[row] ** powers
        total = sum(c * x**power for c, power in zip(point, powers, strict=True))
        if not np.allclose(values(point)[used], total, 0, 1e-13 * size**2):
            return None
    return np.asarray(powers, int)
