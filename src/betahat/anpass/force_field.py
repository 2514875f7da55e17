"""The result of a force-field fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from betahat.anpass.points import term_names
from betahat.anpass.stationary import Stationary
from betahat.anpass.surface import Origin, Surface
from betahat.core.notes import Note
from betahat.core.values import Array, Index, Layout, Values

#: ANPASS's value, 1.6e-5 above today's in relative terms. Published force fields depend on it.
ATTOJOULES_PER_HARTREE = 4.359813653

_FACTORIALS = np.array([1, 1, 2, 6, 24])


@dataclass(frozen=True, repr=False, eq=False)
class ForceField:
    """A quartic force field: the derivatives of the fitted energy at `origin`.

    Attributes:
        origin: the geometry and energy about which the polynomial is expanded.
        stationary: the stationary point, or None if none was sought.
        suspects: for each row (from 0) whose energy looks wrong, the excess in hartree.
    """

    surface: Surface
    origin: Origin
    stationary: Stationary | None
    suspects: dict[int, float]
    notes: tuple[Note, ...]
    converged: bool = True

    backend = "python"
    evaluations = 1

    @property
    def coefficients(self) -> Array:
        """The polynomial's coefficients, in hartree and without factorials."""
        coefficients = self.surface.expansion(self.origin)
        coefficients[list(self.surface.normal.dependencies)] = np.nan
        return coefficients

    @property
    def force_constants(self) -> Array:
        """The derivative for each term, in aJ and the units of the coordinates, as in fort.9903."""
        return self.coefficients * self._units

    @cached_property
    def params(self) -> Values:
        """The force constants by name, such as "F(3,1,1)"."""
        return Values(Layout(term_names(self.surface.terms)), self.force_constants)

    @cached_property
    def stderr(self) -> Values:
        """The standard errors of the force constants, with the origin held fixed."""
        errors = self.surface.errors(self.origin) * self._units
        errors[list(self.surface.normal.dependencies)] = np.nan
        return Values(self.params.layout, errors)

    @property
    def exponents(self) -> Index:
        return self.surface.terms.exponents.copy()

    @property
    def point(self) -> Array:
        """The stationary point in the input's frame, or the origin if none was sought."""
        return (self.stationary.origin if self.stationary else self.origin).point.copy()

    @property
    def energy(self) -> float:
        """The fitted energy at `point`, in hartree."""
        return self.stationary.origin.energy if self.stationary else self.surface.at(self.point)[0]

    @property
    def kind(self) -> str | None:
        """One of "minimum", "maximum", "saddle point" and "higher-order saddle point", or None."""
        return self.stationary.kind if self.stationary else None

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues of the Hessian at `point`, ascending, in hartree."""
        return np.asarray(np.linalg.eigvalsh(self.surface.at(self.point)[2]))

    @property
    def residuals(self) -> Array:
        """Observed minus fitted energies. ANPASS's report prints the opposite sign."""
        return self.surface.residuals.copy()

    @property
    def fitted(self) -> Array:
        return self.surface.points.energies - self.surface.residuals

    @property
    def rss(self) -> float:
        return self.surface.rss

    @property
    def nobs(self) -> int:
        return len(self.surface.points.in_use)

    @property
    def dof(self) -> int:
        return self.surface.dof

    def outline(self) -> str:
        """Return the report without its table of force constants."""
        coordinates = " ".join(f"{value:z.10f}" for value in self.point)
        lines = [
            f"Force field of {self.surface.terms.size:,} terms, fitted to {self.nobs:,} points",
            f"Sum of squared residuals: {self.rss:.8e}",
            f"{(self.kind or 'origin').capitalize()} at {coordinates}",
            f"Energy there: {self.energy:.12f}",
        ]
        return "\n".join(lines)

    def summary(self, rows: int | None = 40) -> str:
        """Return the report, with the first `rows` force constants, or with all for None."""
        names = list(self.params)
        table = [f"{'':<15}{'force constant':>20}{'std. error':>12}"]
        table += [f"{k:<15}{self.params[k]:z20.12f}{self.stderr[k]:12.1e}" for k in names[:rows]]
        if len(table) <= len(names):
            table.append(f"and {len(names) - len(table) + 1:,} more")
        return "\n\n".join([self.outline(), "\n".join(table), *map(str, self.notes)])

    def __repr__(self) -> str:
        return self.summary()

    def to_frame(self) -> Any:
        """Return the force constants and their errors as a pandas frame."""
        import pandas as pd

        columns = {"estimate": self.force_constants, "stderr": np.asarray(self.stderr)}
        return pd.DataFrame(columns, index=list(self.params))

    def plot(self, ax: Any = None) -> Any:
        """Draw each point's residual, label the suspects, and return the Matplotlib figure."""
        from matplotlib import pyplot

        ax, residuals = ax or pyplot.subplots(layout="constrained")[1], self.surface.residuals
        ax.plot(np.arange(1, len(residuals) + 1), residuals, ".", markersize=3)
        for row in self.suspects:
            ax.annotate(f" {row + 1}", (row + 1, residuals[row]), color="C3")
        ax.set(xlabel="point", ylabel="residual (hartree)")
        return ax.figure

    @property
    def _units(self) -> Array:
        factorials = _FACTORIALS[self.surface.terms.exponents].prod(axis=0)
        return np.asarray(factorials * ATTOJOULES_PER_HARTREE)
