"""The report of a pass, in the Fortran program's layout.

Scripts take the long line from just before "0EIGENVALUE", and the sum of squares from the line with
"RESIDUALS" or from the last line of a second pass. So whatever is new here comes before both, and
uses neither word. A "0" in the first column was once a printer's control character.
"""

import textwrap

import numpy as np

from betahat import __version__
from betahat.anpass.force_field import ForceField
from betahat.anpass.points import Points
from betahat.anpass.reader import Input
from betahat.anpass.stationary import Stationary
from betahat.anpass.writer import field, long_line, rounded, table, wrapped
from betahat.core.values import Array

_KINDS = {
    "minimum": "M I N I M U M",
    "maximum": "M A X I M U M",
    "saddle point": "S A D D L E   P O I N T",
    "higher-order saddle point": "STATIONARY POINT (HESSIAN WITH 2 OR MORE NEGATIVE EIGENVALUES)",
}

#: From this level of PRINT, every eigenvalue is shown whatever the kind of point.
_VERBOSE = 5


def echo(job: Input, points: Points) -> str:
    """Return the banner and the input."""
    x, y, weights, terms = points
    stars, gap = " " + "*" * 70, f" *{'':68}*"
    numbers = np.arange(1, len(x) + 1)
    lines = [
        f"\n\n\n{'':20}M O L E C U L E - A N P A S S\n",
        f"{'':10}LEAST-SQUARES POLYNOMIAL FIT IN SEVERAL DIMENSIONS",
        f"{'':40}betahat {__version__}",
        f"{'':42}AFTER THE PROGRAM OF\n{'':44}PETER R. TAYLOR, 1982\n\n\n\n\n\n",
        *(stars, gap, f" * {job.title:<66.66} *", gap, stars, "\n\n"),
        f"0    PRINT LEVEL FOR THIS RUN IS {job.print_level:4d}",
        f"0    FIT IN {terms.variables:2d} DIMENSIONS",
        f"0    NUMBER OF DATA POINTS {len(x):4d}\n",
        f"{'':21}DATA POINTS",
        table("%8d" + field(7, ".3f") * (terms.variables + 2), numbers, x, y, weights),
        f"0    NUMBER OF UNKNOWN COEFFICIENTS {terms.size:4d}\n",
        f"{'':10}POLYNOMIAL ORDER\n",
    ]
    for number, powers in enumerate(terms.exponents.tolist(), 1):
        lines.append(f"     DIMENSION {number:4d}{'':6}{wrapped('%4d', powers, 20)}")
    return _text(lines)


def fit_section(force_field: ForceField) -> str:
    """Return the bias, the coefficients, the errors, the warnings and the residuals."""
    origin, surface = force_field.origin, force_field.surface
    observed = surface.points.energies
    residual_row = " %5d" + field(24, ".12f") * 2 + field(22, ".8E")
    numbers = np.arange(1, len(observed) + 1)
    lines = [
        "0    INITIAL GUESS AT STATIONARY POINT IS ",
        f"{origin.energy:74.12f}",
        field(8, ".3f") * len(origin.point) % tuple(rounded(origin.point, 3)),
        "0EXPANSION COEFFICIENTS",
        wrapped(field(22, ".12f"), force_field.coefficients.tolist(), 4, " "),
        "0FORCE CONSTANTS AND THEIR STANDARD ERRORS",
        *(
            f" {k:<15}{v:z20.12f} +/- {force_field.stderr[k]:.2E}"
            for k, v in force_field.params.items()
        ),
        *(
            textwrap.fill(f"0WARNING: {note}", 100, subsequent_indent=" ")
            for note in force_field.notes
        ),
        "0          FITTED RESULTS",
        " POINT       COMPUTED          OBSERVED            RESIDUAL",
        table(residual_row, numbers, force_field.fitted, observed, 0.0 - surface.residuals),
        f"0WEIGHTED SUM OF SQUARED RESIDUALS IS {force_field.rss:16.8E}",
    ]
    return _text(lines)


def stationary_section(stationary: Stationary, print_level: int) -> str:
    point, energy = stationary.origin
    lines = [
        f"\n\n0{'':20}{_KINDS[stationary.kind]}\n",
        f" WHERE ENERGY IS {energy:20.12f}",
        *(f"{'' if j else 'AT':>12}    {value:14.10f}" for j, value in enumerate(point)),
        long_line(stationary.origin),
        "0EIGENVALUE(S) OF HESSIAN, STARTING WITH LOWEST",
    ]
    shown = {"minimum": len(point), "saddle point": 1}.get(stationary.kind, 0)
    for k in range(len(point) if print_level >= _VERBOSE else shown):
        lines.append(
            f"0EIGENVALUE    {k + 1:2d}    {_fraction_and_power(stationary.eigenvalues[k]):>16}"
        )
        vector = rounded(stationary.eigenvectors[:, k], 8)
        lines.append(wrapped("%16.8f", vector.tolist(), 4, " " * 6))
    return _text(lines)


def value_section(point: Array, energy: float) -> str:
    coordinates = field(14, ".10f") * len(point) % tuple(point)
    return _text([f"0AT THE POINT{coordinates}", f" THE FUNCTION VALUE IS {energy:20.12f}"])


def _fraction_and_power(value: float) -> str:
    """Return Fortran's E16.8 form, 0.30320352E+00."""
    digits, power = f"{abs(value):.7E}".replace(".", "").split("E")
    return f"{'-' * bool(value < 0)}0.{digits}E{int(power) + bool(value):+03d}"


def _text(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"
