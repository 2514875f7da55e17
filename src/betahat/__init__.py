"""Estimate the parameters of models: plain NumPy in, exact derivatives and C speed out."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from betahat import anpass as anpass
    from betahat.core.errors import (
        ConvergenceError as ConvergenceError,
        FitWarning as FitWarning,
        InputError as InputError,
    )
    from betahat.core.notes import Note as Note
    from betahat.core.records import Iterate as Iterate, Step as Step
    from betahat.estimators.calibrate import calibrate as calibrate
    from betahat.estimators.curve_fit import curve_fit as curve_fit
    from betahat.estimators.fit import fit as fit
    from betahat.estimators.fit_many import fit_many as fit_many
    from betahat.estimators.glm import glm as glm
    from betahat.estimators.least_squares import least_squares as least_squares
    from betahat.estimators.lm import lm as lm
    from betahat.estimators.lstsq import lstsq as lstsq
    from betahat.estimators.minimize import minimize as minimize
    from betahat.estimators.mle import mle as mle
    from betahat.estimators.polyfit import polyfit as polyfit
    from betahat.estimators.sample import Proposal as Proposal, sample as sample
    from betahat.estimators.solve import solve as solve
    from betahat.estimators.solve_many import solve_many as solve_many
    from betahat.formulas import lineshapes as lineshapes
    from betahat.formulas.lineshapes import (
        gaussian as gaussian,
        lorentzian as lorentzian,
        voigt as voigt,
    )
    from betahat.models import distributions as distributions
    from betahat.models.external.program import Program as Program
    from betahat.models.regression.families import Family as Family
    from betahat.models.regression.links import Link as Link
    from betahat.results.batch import Batch as Batch
    from betahat.results.comparison import compare as compare
    from betahat.results.draws import Draws as Draws
    from betahat.results.fit import Fit as Fit
    from betahat.results.solution import Solution as Solution
    from betahat.results.storage import load as load

# Names load on first use, so that a program pays only for the parts that it calls.
_MODULES = {
    "anpass": "anpass",
    "distributions": "models.distributions",
    "lineshapes": "formulas.lineshapes",
}
_CONTENTS = {
    "core.errors": "ConvergenceError FitWarning InputError",
    "core.notes": "Note",
    "core.records": "Step Iterate",
    "estimators.calibrate": "calibrate",
    "estimators.curve_fit": "curve_fit",
    "estimators.fit": "fit",
    "estimators.fit_many": "fit_many",
    "estimators.glm": "glm",
    "estimators.least_squares": "least_squares",
    "estimators.lm": "lm",
    "estimators.lstsq": "lstsq",
    "estimators.minimize": "minimize",
    "estimators.mle": "mle",
    "estimators.polyfit": "polyfit",
    "estimators.sample": "sample Proposal",
    "estimators.solve": "solve",
    "estimators.solve_many": "solve_many",
    "formulas.lineshapes": "gaussian lorentzian voigt",
    "models.regression.families": "Family",
    "models.regression.links": "Link",
    "models.external.program": "Program",
    "results.batch": "Batch",
    "results.comparison": "compare",
    "results.draws": "Draws",
    "results.fit": "Fit",
    "results.solution": "Solution",
    "results.storage": "load",
}
_HOMES = _MODULES | {name: home for home, names in _CONTENTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'betahat' has no attribute {name!r}")
        module = import_module(f"betahat.{_HOMES[name]}")
        globals()[name] = module if name in _MODULES else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
