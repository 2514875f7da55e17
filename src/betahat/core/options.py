"""The meaning of options that several verbs take."""

from numbers import Integral

import numpy as np

from betahat.core.errors import InputError


def check_max_steps(max_steps: object) -> None:
    """Refuse a limit that is not a positive whole number."""
    if not (isinstance(max_steps, Integral) and int(max_steps) >= 1):
        raise InputError(f"max_steps is {max_steps!r}, but it must be a positive whole number.")


def asks_to_stop(answer: object) -> bool:
    """Say whether a callback returned True itself, and not merely something that is true."""
    return answer is True or answer is np.True_
