"""The two ways of running a file: the Go program's and the Fortran program's.

Each computes all of its outputs before any is written, so that a failure leaves no file behind.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from betahat.anpass import report
from betahat.anpass.fitting import expand, locate, recentre
from betahat.anpass.force_field import ForceField
from betahat.anpass.points import Points, checked_points
from betahat.anpass.reader import END, EVALUATE, FIT, SEARCH, Input, parse, parse_one, text_of
from betahat.anpass.surface import Origin
from betahat.anpass.writer import force_constants_text, second_pass_text
from betahat.core.errors import ConvergenceError, InputError

FORCE_CONSTANTS = "fort.9903"
SECOND_INPUT, SECOND_REPORT = Path("anpass2.in"), Path("anpass2.out")


class Outcome(NamedTuple):
    """The last fit of a run, the files to write, and any report meant for standard output."""

    force_field: ForceField
    files: dict[Path, str]
    printed: str = ""


def run_passes(source: Path, out: Path | None, *, once: bool, search: bool) -> Outcome:
    """Do both passes, or just one if asked or if the file holds a long line.

    `out` is the first pass's report; with None there are no reports.
    """
    text = text_of(source)
    job = parse_one(text, str(source))
    points = _points(job, str(source))
    first = last = _determined(points, job.origin or _zero(points))
    once = once or not search or job.origin is not None
    if search and (job.origin is None or SEARCH in job.directives):
        first = last = locate(first)
    files = []
    if not once:
        last = recentre(first)
        files.append((SECOND_INPUT, second_pass_text(text, job, last.origin)))
    files.append((source.with_name(FORCE_CONSTANTS), force_constants_text(last)))
    if out is not None:
        echo = report.echo(job, points)
        files.append((out, echo + _pass_report(job, first, str(source))))
        if not once:
            files.append((SECOND_REPORT, echo + report.fit_section(last)))
    _check_distinct([source, *(path for path, _ in files)])
    return Outcome(last, dict(files))


def run_directives(text: str, name: str, *, search: bool) -> Outcome:
    """Do one pass, as the file's directives say."""
    jobs, sections, field = parse(text, name), [], None
    end = f"{name}, line {len(text.rstrip().splitlines())}"
    if END not in jobs[-1].directives:
        raise InputError(f"{end}: the file ends before !END. It seems cut short.")
    for job in jobs:
        points = _points(job, name)
        sections.append(report.echo(job, points))
        steps = [step for step in job.directives if step != END and (search or step != SEARCH)]
        if FIT in steps:
            origin = job.origin or (_lowest(points) if search else _zero(points))
            field = _determined(points, origin)
        if steps and field is None:
            raise InputError(f"{end}: the job has no !FIT before its other directives.")
        if field is None:
            continue
        if SEARCH in steps:
            # Not from the lowest point, which for a transition state is at the edge of the grid.
            field = locate(field, job.origin or _zero(points))
        sections += [_section(step, job, field, name) for step in steps]
    if field is None:
        raise InputError(f"{end}: the job has no !FIT, so there is nothing to do.")
    return Outcome(field, {Path(FORCE_CONSTANTS): force_constants_text(field)}, "".join(sections))


def _pass_report(job: Input, field: ForceField, name: str) -> str:
    steps = [FIT] + [SEARCH] * bool(field.stationary) + [EVALUATE] * (EVALUATE in job.directives)
    return "".join(_section(step, job, field, name) for step in steps)


def _section(step: str, job: Input, field: ForceField, name: str) -> str:
    if step == SEARCH and field.stationary:
        return report.stationary_section(field.stationary, job.print_level)
    if step == EVALUATE:
        if job.probe is None:
            raise InputError(f"{name}, line {job.end_line}: !EVALUATE needs a section POINT.")
        return report.value_section(job.probe, field.surface.at(job.probe)[0])
    return report.fit_section(field)


def _points(job: Input, name: str) -> Points:
    try:
        return checked_points(job.displacements, job.energies, job.exponents, job.weights)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _determined(points: Points, origin: Origin) -> ForceField:
    """Fit, unless some constant is arbitrary: the programs that read fort.9903 could not tell."""
    field = expand(points, origin)
    if field.surface.normal.dependencies:
        raise ConvergenceError(" ".join(map(str, field.notes)), field)
    return field


def _zero(points: Points) -> Origin:
    return Origin(np.zeros(points.terms.variables), 0.0)


def _lowest(points: Points) -> Origin:
    """Return Fortran's bias, the last of the lowest points, if the terms can be expanded there."""
    energies = np.where(points.weights > 0, points.energies, np.inf)
    row = len(energies) - 1 - energies[::-1].argmin()
    point = points.displacements[row]
    if point[~points.terms.shiftable].any():
        return _zero(points)
    return Origin(point, float(energies[row]))


def _check_distinct(paths: list[Path]) -> None:
    resolved = [path.resolve() for path in paths]
    for number, path in enumerate(paths):
        if resolved[number] in resolved[:number]:
            raise InputError(
                f"{path} would be overwritten by another of this run's files. "
                "Rename the input, or choose another name for the report."
            )
