"""`betahat fit --by`."""

from __future__ import annotations

import argparse
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from betahat.cli import options, outputs
from betahat.core.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from betahat.results.batch import Batch

_FIELDS = "status converged params stderr rss nobs counts evaluations backend notes"
_FOR_ONE_FIT = ("sigma_x", "save", "band", "components")


def run(arguments: argparse.Namespace, shared: dict[str, Any]) -> None:
    """Fit each group. `shared` holds the options that `fit` and `fit_many` have in common."""
    _check(arguments)
    from betahat.estimators.fit_many import fit_many
    from betahat.reports.spreadsheet import write_csv

    batch = fit_many(
        arguments.formula, arguments.data, by=arguments.by, threads=arguments.threads, **shared
    )
    more = _more_columns(batch, arguments)
    table = _with_more(batch.to_dict(), more)
    if arguments.out:
        write_csv(table, arguments.out)
    if arguments.json:
        fields = {"keys": batch.keys()} | {name: getattr(batch, name) for name in _FIELDS.split()}
        options.print_json(SimpleNamespace(**fields, more=more), *fields, *["more"] * bool(more))
    else:
        print(batch.summary())
        if not arguments.out:
            from pandas import DataFrame

            print("", DataFrame(table).to_string(index=False), sep="\n")
    outputs.save_plot(arguments.plot, lambda: batch.plot(logx=arguments.logx))
    if not batch.converged.any():
        raise ConvergenceError(f"No group could be fitted. {batch[next(iter(batch))].notes[0]}")


def _check(arguments: argparse.Namespace) -> None:
    outputs.check("--out", arguments.out, (".csv",), arguments.data)
    refused = [name.replace("_", "-") for name in _FOR_ONE_FIT if getattr(arguments, name)]
    refused += ["method"] * (arguments.method != "lm")
    refused += ["confint bootstrap"] * (arguments.confint == "bootstrap")
    if refused:
        raise InputError(f"--{refused[0]} is for a single fit, and cannot go with --by.")


def _with_more(table: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """Put more columns after the parameters' own, and before the last three, on the fit."""
    columns = list(table.items())
    columns[-3:-3] = [(name + "_" * (name in table), values) for name, values in more.items()]
    return dict(columns)


def _more_columns(batch: Batch, arguments: argparse.Namespace) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    if arguments.confint:
        for name, (low, high) in batch.confint(method=arguments.confint).items():
            columns |= {f"{name}_low": low, f"{name}_high": high}
    for text in arguments.derive:
        derived = batch.derive(text, method="wald" if arguments.confint == "wald" else None)
        columns |= {text: derived.value, f"{text}_stderr": derived.stderr}
        if arguments.confint:
            columns[f"{text}_low"], columns[f"{text}_high"] = derived.interval
    return columns
