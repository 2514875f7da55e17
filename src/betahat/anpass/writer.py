"""Write ANPASS input files and fort.9903, never by halves."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from betahat.anpass.force_field import ForceField
from betahat.anpass.points import DEGREE, checked_points
from betahat.anpass.reader import SEARCH, Input
from betahat.anpass.scanner import heading
from betahat.anpass.surface import Origin
from betahat.core.files import replacing
from betahat.core.values import Array


def write(
    path: str | PathLike[str],
    displacements: ArrayLike,
    energies: ArrayLike | None,
    exponents: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    title: str = "",
) -> None:
    """Write a first-pass input file. With None for the energies it is a template, holding zeros."""
    if energies is None:
        energies = np.zeros(np.shape(displacements)[:1])
    x, y, w, terms = checked_points(displacements, energies, exponents, weights)
    columns = [(x, 12, 8), (y[:, None], 20, 12)]
    if weights is not None:
        columns.append((w[:, None], 20, 12))
    fields = [(values.shape[1], *_field_for(values, *least)) for values, *least in columns]
    layout = ",".join(f"{count}F{width}.{decimals}" for count, width, decimals in fields)
    row = "".join(field(width, f".{decimals}f") * count for count, width, decimals in fields)
    lines = [
        *("!INPUT", "TITLE", " ".join(title.splitlines())),
        *("INDEPENDENT VARIABLES", f"{terms.variables:4d}"),
        *("DATA POINTS", f"{len(x):5d}{-2 if weights is None else 2:5d}"),
        f"({layout.replace(',1F', ',f')})",
        table(row, *(values for values, *_ in columns)),
        *("UNKNOWNS", f"{terms.size:4d}", "FUNCTION"),
        *(wrapped(field(5, "d"), powers, 16) for powers in terms.exponents.tolist()),
        *("END OF DATA", "!FIT", "!STATIONARY POINT", "!END", ""),
    ]
    write_all({Path(path): "\n".join(lines)})


def write_force_constants(path: str | PathLike[str], force_field: ForceField) -> None:
    """Write fort.9903, in the Fortran program's layout."""
    write_all({Path(path): force_constants_text(force_field)})


def force_constants_text(force_field: ForceField) -> str:
    terms = force_field.surface.terms
    indices = np.pad(terms.factors, [(0, 0), (0, DEGREE - terms.degree)])
    constants = rounded(force_field.force_constants, 12)
    rows = table(field(5, "d") * DEGREE + field(20, ".12f"), indices, constants)
    return f"{terms.size:12d}\n{rows}\n"


def second_pass_text(text: str, first_pass: Input, origin: Origin) -> str:
    """Return a first-pass file with the long line put in and the search taken out."""
    *data, rest = text.split("\n", first_pass.end_line - 1)
    closing = [line for line in rest.rstrip().split("\n") if heading(line) != SEARCH]
    return "\n".join([*data, "STATIONARY POINT", long_line(origin), *closing, ""])


def long_line(origin: Origin) -> str:
    return field(20, ".12f") * (len(origin.point) + 1) % (*origin.point, origin.energy)


def field(width: int, conversion: str) -> str:
    """Return a %-format like Fortran's, except that a number too wide for it keeps its distance."""
    return f" %{width - 1}{conversion}"


def rounded(values: Array, decimals: int) -> Array:
    """Clear the values that would be printed as "-0.000"."""
    return np.where(np.abs(values) < 0.5 * 10.0**-decimals, 0.0, values)


def table(row: str, *columns: ArrayLike) -> str:
    values = np.column_stack(columns)
    return "\n".join([row] * len(values)) % tuple(values.ravel().tolist())


def wrapped(item: str, values: Sequence[float], per_line: int, indent: str = "") -> str:
    full, rest = divmod(len(values), per_line)
    lines = [indent + item * per_line] * full + [indent + item * rest] * (rest > 0)
    return "\n".join(lines) % tuple(values)


def write_all(texts: Mapping[Path, str]) -> None:
    """Write several files, none of which replaces its old version until all are complete."""
    with ExitStack() as drafts:
        for path, text in texts.items():
            drafts.enter_context(replacing(path)).write_text(text, encoding="utf-8")


def _field_for(values: Array, width: int, decimals: int) -> tuple[int, int]:
    """Widen the customary field, if need be, until it loses none of the values' digits."""
    blur = 2e-16 * np.abs(values).max()
    extra = 0
    while np.abs(np.round(values, decimals + extra) - values).max() > blur and extra < 12:
        extra += 1
    return width + extra, decimals + extra
