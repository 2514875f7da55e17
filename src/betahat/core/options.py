"""The meaning of options that several verbs take."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing


def check_names(option: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse an option that names something other than a parameter."""
    unknown = [name for name in given if name not in known]
    if unknown:
        raise InputError(
            f"{option} names {listing(map(repr, unknown))}, but the model's parameters are "
            f"{listing(known, 30)}."
        )


def check_fixed(fixed: object) -> None:
    """Refuse anything but values by name, such as a list of names."""
    if not (fixed is None or isinstance(fixed, Mapping)):
        raise InputError(f"fixed must give values by name, as in {{'c': 0}}, not {fixed!r:.60}.")


def check_level(level: float) -> None:
    """Refuse a level of confidence that is not a probability."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level is {level!r}, but it must be between 0 and 1, such as 0.95.")


def check_max_steps(max_steps: object) -> None:
    """Refuse a limit that is not a positive whole number."""
    if not (isinstance(max_steps, Integral) and 1 <= int(max_steps) < 2**63):
        raise InputError(f"max_steps is {max_steps!r}, but it must be a positive whole number.")


def asks_to_stop(answer: object) -> bool:
    """Say whether a callback returned True itself, and not merely something that is true."""
    return answer is True or answer is np.True_
