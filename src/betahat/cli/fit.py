"""`betahat fit`."""

from __future__ import annotations

import argparse
import re
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from betahat.cli import fit_many, options, outputs
from betahat.core.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from betahat.results.fit import Fit

_FIELDS = "params stderr converged cov rss r2 loglik aic nobs dof evaluations backend notes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    known: dict[str, Any] = {"metavar": "COLUMN|NUMBER", "type": _number_or_name}
    add("formula", help='such as "y ~ a*exp(-k*t) + c"; for several responses, join them by ";"')
    add("data", type=Path, help=options.DATA_HELP)
    options.add_parameter_options(parser)
    add("--fixed", metavar="NAME=VALUE", help="a number, or a formula in others", **repeated)
    add("--sigma", help="known standard deviations", **known)
    add("--weights", metavar="COLUMN", help="weights of the squared residuals")
    add("--sigma-x", help="known standard deviations of the predictor", **known)
    add("--loss", help="huber, soft_l1 or cauchy, to lessen the pull of outliers; or poisson")
    add("--search", action=argparse.BooleanOptionalAction, help="always or never try other starts")
    add("--method", default="lm", help="lm, gauss-newton, gradient or marquardt")
    add("--max-steps", type=int, metavar="N")
    add("--confint", choices=("profile", "bootstrap", "wald"), help="add 95%% limits by this")
    add("--derive", metavar="FORMULA", help='add a quantity such as "log(2)/k"', **repeated)
    add("--save", type=Path, metavar="FILE", help="save the fit as JSON, for betahat.load")
    add("--plot", type=Path, metavar="FILE", help="save data, curve and residuals")
    add("--logx", action="store_true", help="plot on a logarithmic x axis")
    add("--band", choices=("confidence", "prediction", "both"), help="shade this in the plot")
    add("--components", action="store_true", help="plot the terms of the sum")
    add("--by", metavar="COLUMN", help="fit each group of rows by itself", **repeated)
    add("--out", type=Path, metavar="FILE", help="with --by, write a line for each group as CSV")
    add("--threads", type=int, metavar="N", help="with --by, use this many")


def _number_or_name(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def run(arguments: argparse.Namespace) -> None:
    outputs.check("--plot", arguments.plot)
    outputs.check("--save", arguments.save, (".json",), arguments.data)
    shared: dict[str, Any] = {
        "start": options.values("--start", arguments.start),
        "bounds": options.bounds(arguments.bounds),
        "fixed": options.fixed(arguments.fixed),
    }
    for name in ("sigma", "weights", "loss", "search", "max_steps"):
        shared[name] = getattr(arguments, name)
    if arguments.by:
        fit_many.run(arguments, shared)
    elif arguments.out or arguments.threads:
        raise InputError("--out and --threads go with --by. To keep a single fit, use --save.")
    else:
        _fit_one(arguments, shared)


def _fit_one(arguments: argparse.Namespace, shared: dict[str, Any]) -> None:
    from betahat.estimators.fit import fit

    try:
        result = fit(
            _formulas(arguments.formula),
            arguments.data,
            sigma_x=arguments.sigma_x,
            method=arguments.method,
            **shared,
        )
    except ConvergenceError as error:
        if error.result:  # the best point reached helps to choose another start
            _show(error.result, arguments, {})
        raise
    more: dict[str, Any] = {}
    if arguments.confint:
        more["confint"] = result.confint(method=arguments.confint)
    if arguments.derive:
        more["derived"] = {
            text: result.derive(text, method=arguments.confint) for text in arguments.derive
        }
    _show(result, arguments, more)
    if arguments.save:
        result.save(arguments.save)


def _formulas(text: str) -> list[str]:
    """Split at each semicolon that is not within backticks, and so has an even number after it."""
    parts = re.split(r";(?=[^`]*(?:`[^`]*`[^`]*)*$)", text)
    return [part for part in parts if part.strip()] or [text]


def _show(result: Fit, arguments: argparse.Namespace, more: dict[str, Any]) -> None:
    derived = more.get("derived", {})
    if arguments.json:
        fields = {name: getattr(result, name) for name in _FIELDS.split()} | more
        if derived:
            keys = ("value", "stderr", "interval")
            fields["derived"] = {
                t: {key: getattr(d, key) for key in keys} for t, d in derived.items()
            }
        options.print_json(SimpleNamespace(**fields), *fields)
    else:
        blocks = [result.summary()]
        if limits := more.get("confint"):
            blocks.append(_limits(result, limits, arguments.confint))
        print(*blocks, *map(repr, derived.values()), sep="\n\n")
    band = arguments.band if result.converged else None
    outputs.save_plot(
        arguments.plot,
        lambda: result.plot(logx=arguments.logx, interval=band, components=arguments.components),
    )


def _limits(result: Fit, limits: dict[str, Any], method: str) -> str:
    import numpy as np

    labels = result.params.layout.labels
    rows = zip(labels, *map(np.hstack, zip(*limits.values(), strict=True)), strict=True)
    width = max(map(len, labels))
    lines = (f"{label:{width}}   {low:12.6g}   {high:12.6g}" for label, low, high in rows)
    return "\n".join([f"95% limits by {method}", *lines])
