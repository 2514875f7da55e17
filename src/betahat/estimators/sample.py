"""`sample`: draws from a density, by Markov chain Monte Carlo."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from betahat.core.errors import InputError
from betahat.inference.sampling.options import Draw, Options
from betahat.inference.sampling.run import run
from betahat.inference.sampling.task import new_task, no_density
from betahat.models.bounds import as_lows_and_highs
from betahat.models.calls import Call, call_on_unknowns
from betahat.models.sampling.moves import Proposal
from betahat.models.signature import signature_of
from betahat.results.draws import Draws

__all__ = ["Proposal", "sample"]


def sample(
    log_density: Callable[..., Any] | str | None,
    start: Any = None,
    *,
    draws: int | None = None,
    burn_in: int = 1000,
    thin: int = 1,
    chains: int = 4,
    seed: Any = None,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    prior: Mapping[str, Any] | None = None,
    args: Any = (),
    data: Any = None,
    method: str | None = None,
    step: Any = None,
    proposal: Proposal | None = None,
    conditionals: Mapping[str, Callable[..., Any]] | None = None,
    target_acceptance: float | None = None,
    threads: int | None = None,
    progress: bool = True,
    callback: Callable[[Draw], Any] | None = None,
) -> Draws:
    """Draw from the density whose logarithm, up to a constant, is `log_density`.

    Args:
        log_density: `f(**start)` for a dict, `f(vector)` for a sequence, or an expression as text.
            It may be None if every parameter has a conditional.
        start: where the first chain begins. The others are dispersed, across finite bounds.
        draws: the number kept from each chain: by default 2,000 for NUTS, and otherwise 10,000.
        burn_in: the steps before those, during which alone the sampler adapts.
        thin: keep every so many steps.
        seed: the same seed gives the same draws, whatever the number of threads.
        prior: distributions by name, such as {"k": "lognormal(0, 1)"}, that multiply the density.
        args: further arguments of the function.
        data: a table for an expression, which is then one row's term and is summed over the rows.
        method: "nuts", or "metropolis". NUTS is the default for a density that compiles, unless it
            branches to minus infinity.
        step: fixes Metropolis's Gaussian steps: a standard deviation, one for each parameter, or a
            covariance matrix.
        proposal: the steps of a Metropolis-Hastings chain.
        conditionals: for Gibbs sampling, functions `draw(rng, other, ...)` by the name of what they
            draw. Any other parameters take Metropolis steps.
        target_acceptance: the rate for which steps are tuned. A higher one makes them shorter.
        progress: whether a long run shows a progress bar.
        callback: sees each draw, and stops the run by returning True.

    Chains that have not mixed give `converged == False` and a `FitWarning`. After burn-in, Ctrl-C
    returns the draws so far.
    """
    options = Options(
        draws, burn_in, thin, chains, seed, target_acceptance, threads, progress, callback
    )
    if hasattr(start, "keys") and all(isinstance(name, str) for name in start.keys()):  # noqa: SIM118
        start = dict(start)  # which a Series may stand for
    bounds = as_lows_and_highs(bounds, start)
    if isinstance(log_density, str):
        from betahat.models.likelihood.expression_total import expression_total

        call, notes = expression_total(log_density, data, start, bounds, fixed, prior, args)
        model, start = log_density.strip(), None
    elif data is not None:
        raise InputError("data is for a density given as text. Pass a function its data by args.")
    else:
        function = no_density if log_density is None else log_density
        model = getattr(log_density or "", "__name__", "").replace("<lambda>", "") or "a function"
        model = "given by its conditionals" if log_density is None else model
        call, notes = _bound(function, start, bounds, fixed, args), ()
    task = new_task(model, call, prior, method, step, proposal, conditionals, start)
    return Draws(run(replace(task, notes=notes), options))


def _bound(function: Any, start: Any, bounds: Any, fixed: Any, args: Any) -> Call:
    if start is None and isinstance(bounds, Mapping):
        required = signature_of(function, 0).required
        given = len(args) if isinstance(args, tuple | list) else 1
        start = dict.fromkeys([*required[: len(required) - given], *bounds])
    return call_on_unknowns(function, start, bounds, fixed, args)
