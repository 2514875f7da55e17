"""Estimate the parameters of models: plain NumPy in, exact derivatives and C speed out."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from betahat import anpass
    from betahat.core.errors import ConvergenceError, FitWarning, InputError
    from betahat.core.notes import Note
    from betahat.core.records import Step
    from betahat.estimators.fit import fit
    from betahat.estimators.least_squares import least_squares
    from betahat.results.fit import Fit

__all__ = [
    "ConvergenceError",
    "Fit",
    "FitWarning",
    "InputError",
    "Note",
    "Step",
    "anpass",
    "fit",
    "least_squares",
]

# Names load on first use, so that a program pays only for the parts that it calls.
_HOMES = {
    "ConvergenceError": "core.errors",
    "FitWarning": "core.errors",
    "InputError": "core.errors",
    "Note": "core.notes",
    "Step": "core.records",
    "Fit": "results.fit",
    "Solution": "results.solution",
    "Draws": "results.draws",
    "Batch": "results.batch",
    "fit": "estimators.fit",
    "curve_fit": "estimators.curve_fit",
    "least_squares": "estimators.least_squares",
    "solve": "estimators.solve",
    "lstsq": "estimators.lstsq",
    "polyfit": "estimators.polyfit",
    "lm": "estimators.lm",
    "glm": "estimators.glm",
    "Family": "models.families",
    "Link": "models.links",
    "mle": "estimators.mle",
    "minimize": "estimators.minimize",
    "sample": "estimators.sample",
    "Proposal": "estimators.sample",
    "calibrate": "estimators.calibrate",
    "Program": "models.program",
    "fit_many": "estimators.fit_many",
    "solve_many": "estimators.solve_many",
    "load": "results.storage",
    "compare": "results.comparison",
    "gaussian": "formulas.lineshapes",
    "lorentzian": "formulas.lineshapes",
    "voigt": "formulas.lineshapes",
    "anpass": "anpass",
    "distributions": "models.distributions",
    "lineshapes": "formulas.lineshapes",
}
_MODULES = ("anpass", "distributions", "lineshapes")


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    module = import_module(f"betahat.{_HOMES[name]}")
    globals()[name] = module if name in _MODULES else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
