"""`betahat sample`."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from betahat.cli import options, outputs
from betahat.core.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from betahat.results.draws import Draws

_FIELDS = """
    params stderr converged mean sd mcse ess ess_tail rhat acceptance divergences method evaluations
    backend notes
"""
_PASSED_ON = ("draws", "burn_in", "thin", "chains", "seed", "method", "target_acceptance")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.allow_leading_minus(parser)
    parser.add_argument("density", help='its logarithm, such as "-x^2/2"')
    parser.add_argument("data", type=Path, nargs="?", help="a table, over whose rows it is summed")
    options.add_parameter_options(parser)
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--fixed", metavar="NAME=VALUE", help="a number or a formula", **repeated)
    parser.add_argument("--prior", metavar="NAME=DIST", help='as in "k=gamma(2, 1)"', **repeated)
    count: dict[str, Any] = {"type": int, "metavar": "N"}
    parser.add_argument("--draws", help="how many to keep from each chain", **count)
    parser.add_argument("--burn-in", default=1000, help="steps before those (1000)", **count)
    parser.add_argument("--thin", default=1, help="keep every so many steps (1)", **count)
    parser.add_argument("--chains", default=4, help="(4)", **count)
    parser.add_argument("--seed", **count)
    parser.add_argument("--method", help="nuts or metropolis")
    parser.add_argument("--step", metavar="SD", help="fix Metropolis's steps: 3, or a=1,b=0.1")
    parser.add_argument("--target-acceptance", type=float, metavar="RATE")
    parser.add_argument("--output", type=Path, metavar="FILE", help="save the draws, as CSV")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save traces and histograms")


def run(arguments: argparse.Namespace) -> None:
    output, data = arguments.output, arguments.data
    outputs.check("--plot", arguments.plot)
    outputs.check("--output", output, (".csv",), data)
    from betahat.estimators.sample import sample

    result = sample(
        arguments.density,
        options.values("--start", arguments.start),
        data=data,
        bounds=options.bounds(arguments.bounds),
        fixed=options.fixed(arguments.fixed),
        prior=_priors(arguments.prior),
        step=_step(arguments.step),
        **{name: getattr(arguments, name) for name in _PASSED_ON},
    )
    if output:
        _save(result, output)
    if arguments.json:
        options.print_json(result, *_FIELDS.split())
    else:
        print(result.summary())
    outputs.save_plot(arguments.plot, result.plot)
    if any(note.code == "interrupted" for note in result.notes):
        raise KeyboardInterrupt
    if not result.converged:
        raise ConvergenceError(next(note.message for note in result.notes if note.serious), result)


def _priors(texts: list[str]) -> dict[str, str] | None:
    priors = {}
    for text in texts:
        found = re.fullmatch(r"\s*(?:`([^`]+)`|([^=(]+?))\s*=(.+)", text)
        if not found or (name := found[1] or found[2]) in priors:
            raise InputError(f'--prior {text}: name each parameter once, as in "k=gamma(2, 1)".')
        priors[name] = found[3]
    return priors or None


def _step(text: str | None) -> Any:
    if text is None or "=" in text:
        return text and options.values("--step", [text])
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--step {text}: give one number, or NAME=SD for each.") from None


def _save(result: Draws, path: Path) -> None:
    import numpy as np

    from betahat.reports.spreadsheet import write_csv

    draws = np.stack([result[name] for name in result])  # an expression has only scalars
    counters = (name + "_" * (name in list(result)) for name in ("chain", "draw"))
    columns = dict(zip(counters, np.indices(draws.shape[1:]), strict=True))
    columns |= zip(result, draws, strict=True)
    write_csv({name: values.ravel() for name, values in columns.items()}, path)
