"""`betahat fit`."""

from __future__ import annotations

import argparse
import io
from pathlib import Path
from typing import TYPE_CHECKING

from betahat.cli import options
from betahat.core.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from betahat.results.fit import Fit

_FIELDS = "params stderr converged cov rss r2 loglik aic nobs dof evaluations backend notes"
_PLOT_FORMATS = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", help='such as "y ~ a*exp(-k*t) + c"')
    parser.add_argument("data", type=Path, help="a CSV file, or other delimited text")
    options.add_parameter_options(parser)
    parser.add_argument(
        "--fixed", metavar="NAME=VALUE", action="append", default=[], help="do not estimate this"
    )
    parser.add_argument("--sigma", metavar="COLUMN", help="known standard deviations")
    parser.add_argument("--weights", metavar="COLUMN", help="weights of the squared residuals")
    parser.add_argument(
        "--search", action=argparse.BooleanOptionalAction, help="always, or never, try other starts"
    )
    parser.add_argument("--method", default="lm", help="lm, gauss-newton, gradient or marquardt")
    parser.add_argument("--max-steps", type=int, metavar="N")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save data, curve and residuals")
    parser.add_argument("--logx", action="store_true", help="plot on a logarithmic x axis")


def run(arguments: argparse.Namespace) -> None:
    plot = arguments.plot
    if plot and plot.suffix.lower() not in _PLOT_FORMATS:
        raise InputError(f"--plot {plot}: the name must end in one of {', '.join(_PLOT_FORMATS)}.")
    if plot and not plot.parent.is_dir():
        raise InputError(f"--plot {plot}: there is no folder {plot.parent}.")
    from betahat.estimators.fit import fit

    try:
        result = fit(
            arguments.formula,
            arguments.data,
            start=options.values("--start", arguments.start),
            bounds=options.bounds(arguments.bounds),
            fixed=options.values("--fixed", arguments.fixed),
            sigma=arguments.sigma,
            weights=arguments.weights,
            search=arguments.search,
            method=arguments.method,
            max_steps=arguments.max_steps,
        )
    except ConvergenceError as error:
        _show(error.result, arguments)  # the best point reached helps to choose another start
        raise
    _show(result, arguments)


def _show(result: Fit, arguments: argparse.Namespace) -> None:
    if arguments.json:
        options.print_json(result, *_FIELDS.split())
    else:
        print(result.summary())
    if arguments.plot:
        import matplotlib

        matplotlib.use("agg")
        image = io.BytesIO()  # so that a failure leaves no half-written file
        result.plot(logx=arguments.logx).savefig(image, format=arguments.plot.suffix[1:], dpi=150)
        arguments.plot.write_bytes(image.getvalue())
