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
    "fit",
    "least_squares",
    "anpass",
]

# Names load on first use, so that a program pays only for the parts that it calls.
_HOMES = {
    "ConvergenceError": "core.errors",
    "FitWarning": "core.errors",
    "InputError": "core.errors",
    "Note": "core.notes",
    "Step": "core.records",
    "Fit": "results.fit",
    "fit": "estimators.fit",
    "least_squares": "estimators.least_squares",
    "anpass": "anpass",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    module = import_module(f"betahat.{_HOMES[name]}")
    globals()[name] = module if _HOMES[name] == name else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
