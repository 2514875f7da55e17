"""`betahat solve`."""

from __future__ import annotations

import argparse
from types import SimpleNamespace
from typing import TYPE_CHECKING

from betahat.cli import options
from betahat.core.errors import ConvergenceError

if TYPE_CHECKING:
    from betahat.results.solution import Solution

_FIELDS = ("params", "converged", "value", "method", "evaluations", "backend", "notes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.allow_leading_minus(parser)
    parser.add_argument("equations", nargs="+", help='such as "x^2 + y^2 = 4" "y = x^2/3"')
    options.add_parameter_options(parser, "unknown")
    parser.add_argument(
        "--fixed", metavar="NAME=VALUE", action="append", default=[], help="give a constant"
    )
    parser.add_argument(
        "--bracket", nargs=2, type=float, metavar=("A", "B"), help="ends at which the signs differ"
    )
    parser.add_argument("--method", default="auto", help="auto, newton, hybrid or lm")
    parser.add_argument("--max-steps", type=int, default=1000, metavar="N")
    parser.add_argument("--step-tol", type=float, metavar="TOL", help="stop at a shorter step")
    parser.add_argument("--residual-tol", type=float, metavar="TOL", help="stop at a lower sum |f|")


def run(arguments: argparse.Namespace) -> None:
    from betahat.estimators.solve import solve

    try:
        result = solve(
            arguments.equations,
            options.values("--start", arguments.start) or None,
            bounds=options.bounds(arguments.bounds),
            fixed=options.values("--fixed", arguments.fixed),
            bracket=arguments.bracket,
            method=arguments.method,
            max_steps=arguments.max_steps,
            step_tol=arguments.step_tol,
            residual_tol=arguments.residual_tol,
        )
    except ConvergenceError as error:
        _show(error.result, arguments)
        raise
    _show(result, arguments)


def _show(result: Solution, arguments: argparse.Namespace) -> None:
    if arguments.json:
        # A root has no standard errors, but every command's object has that key.
        fields = {name: getattr(result, name) for name in _FIELDS}
        shown = SimpleNamespace(**fields, stderr=dict.fromkeys(result.params))
        options.print_json(shown, *_FIELDS, "stderr")
    else:
        print(result.summary())
