"""`betahat lm`, and what `betahat glm` shares with it."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from betahat.cli import options, outputs
from betahat.core.errors import ConvergenceError

if TYPE_CHECKING:
    from betahat.results.regression import Regression

_FIELDS = """
    params stderr converged pvalues cov deviance null_deviance dispersion theta r2 loglik aic nobs
    dof notes
"""
_TITLES = {
    "confint": "95% confidence intervals",
    "ratios": "exp(coefficient), with 95% confidence intervals",
    "anova": "Terms added in order",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", help='as in R, such as "y ~ x * factor(g)"')
    parser.add_argument("data", type=Path, help=options.DATA_HELP)
    parser.add_argument("--weights", metavar="COLUMN", help="prior weights")
    parser.add_argument("--offset", metavar="COLUMN", help="a known part of the linear predictor")
    parser.add_argument(
        "--robust", nargs="?", const=True, metavar="KIND", help="sandwich errors: HC0 to HC3"
    )
    parser.add_argument("--cluster", metavar="COLUMN", help="groups whose rows are correlated")
    parser.add_argument("--confint", action="store_true", help="add 95%% confidence intervals")
    parser.add_argument(
        "--exp", action="store_true", help="add odds or rate ratios, with intervals"
    )
    parser.add_argument("--anova", action="store_true", help="add tests of the terms, in order")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the report")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save the diagnostic plots")
    parser.add_argument("--save", type=Path, metavar="FILE", help="save the fit for betahat.load")


def run(arguments: argparse.Namespace) -> None:
    from betahat.estimators.lm import lm

    run_with(lm, arguments)


def run_with(verb: Callable[..., Regression], arguments: argparse.Namespace, *more: str) -> None:
    """Fit with the shared options and those named, and show the result."""
    outputs.check("--plot", arguments.plot)
    outputs.check("--save", arguments.save, (".json",), arguments.data)
    names = ("weights", "offset", "robust", "cluster", *more)
    try:
        fit = verb(arguments.formula, arguments.data, **{n: getattr(arguments, n) for n in names})
    except ConvergenceError as error:
        _show(error.result, {}, as_json=arguments.json)
        raise
    tables = {}
    if arguments.confint or arguments.exp:
        frame = fit.to_frame(exp=arguments.exp)[["estimate", "low", "high"]]
        tables["ratios" if arguments.exp else "confint"] = frame
    if arguments.anova:
        tables["anova"] = fit.anova()
    _show(fit, tables, as_json=arguments.json)
    if arguments.save:
        fit.save(arguments.save)
    outputs.save_plot(arguments.plot, fit.plot)


def _show(fit: Regression, tables: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        fields = {name: getattr(fit, name) for name in _FIELDS.split()}
        fields |= {name: table.to_dict("index") for name, table in tables.items()}
        options.print_json(SimpleNamespace(**fields), *fields)
        return
    print(fit.summary())
    for name, table in tables.items():
        print(f"\n{_TITLES[name]}\n{table.to_string(na_rep='', float_format='{:.5g}'.format)}")
