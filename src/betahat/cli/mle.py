"""`betahat mle`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from betahat.cli import options, outputs
from betahat.core.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from betahat.results.fit import Fit

_FIELDS = "params stderr converged cov loglik aic nobs dof evaluations backend notes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.allow_leading_minus(parser)
    add("formula", help='such as "y ~ gamma(shape, rate)", or one row\'s log-likelihood')
    add("data", type=Path, help=options.DATA_HELP)
    options.add_parameter_options(parser)
    add("--fixed", metavar="NAME=VALUE", action="append", default=[], help="a number or a formula")
    add("--weights", metavar="COLUMN", help="multiply each row's log-likelihood")
    add("--truncate", metavar="LOW:HIGH", help="the window observed: numbers, columns or empty")
    add("--search", action=argparse.BooleanOptionalAction, help="always or never try other starts")
    add("--method", help="trust-newton, quasi-newton or newton")
    add("--max-steps", type=int, metavar="N")
    add("--plot", type=Path, metavar="FILE", help="save the data and the fit")
    add("--logx", action="store_true", help="plot on a logarithmic x axis")


def run(arguments: argparse.Namespace) -> None:
    outputs.check("--plot", arguments.plot)
    from betahat.estimators.mle import mle

    try:
        result = mle(
            arguments.formula,
            arguments.data,
            start=options.values("--start", arguments.start),
            bounds=options.bounds(arguments.bounds),
            fixed=options.fixed(arguments.fixed),
            weights=arguments.weights,
            truncate=_window(arguments.truncate),
            search=arguments.search,
            method=arguments.method,
            max_steps=arguments.max_steps,
        )
    except ConvergenceError as error:
        _show(error.result, arguments)  # the best point reached helps to choose another start
        raise
    _show(result, arguments)
    outputs.save_plot(arguments.plot, lambda: result.plot(logx=arguments.logx))


def _window(text: str | None) -> tuple[float | str | None, float | str | None] | None:
    if text is None:
        return None
    if text.count(":") != 1:
        raise InputError(f"--truncate {text}: write LOW:HIGH, as in 1:20, 1: or entry:")
    low, high = map(_end, text.split(":"))
    return low, high


def _end(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return text.strip() or None


def _show(result: Fit, arguments: argparse.Namespace) -> None:
    if arguments.json:
        options.print_json(result, *_FIELDS.split())
    else:
        print(result.summary())
