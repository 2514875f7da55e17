"""The shapes of peaks, for formulas and for users' functions. All of them compile.

Each integrates to `area`. `sigma` is always the standard deviation of a Gaussian, whose full width
at half maximum is 2.3548 sigma, and `gamma` the half width at half maximum of a Lorentzian. The
sign of a width is ignored, so that it can never turn a peak over.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

__all__ = ["gaussian", "lorentzian", "pseudo_voigt", "voigt", "voigt_fwhm"]

_FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))


def gaussian(x: Any, area: Any = 1.0, center: Any = 0.0, sigma: Any = 1.0) -> Any:
    """A Gaussian peak, whose height is area / (sigma sqrt(2 pi))."""
    inverse = np.divide(1, abs(sigma))
    distance = np.subtract(x, center) * inverse
    return (area * inverse / math.sqrt(2 * math.pi)) * np.exp(-0.5 * distance**2)


def lorentzian(x: Any, area: Any = 1.0, center: Any = 0.0, gamma: Any = 1.0) -> Any:
    """A Lorentzian peak, whose height is area / (pi gamma) and whose full width is 2 gamma."""
    return (area * abs(gamma) / math.pi) / (np.subtract(x, center) ** 2 + gamma**2)


def voigt(x: Any, area: Any = 1.0, center: Any = 0.0, sigma: Any = 1.0, gamma: Any = 1.0) -> Any:
    """The convolution of a Gaussian and a Lorentzian. Either width may be zero."""
    from scipy.special import voigt_profile  # too slow to import for every formula

    return area * voigt_profile(np.subtract(x, center), abs(sigma), abs(gamma))


def pseudo_voigt(
    x: Any, area: Any = 1.0, center: Any = 0.0, fwhm: Any = 1.0, fraction: Any = 0.5
) -> Any:
    """A Gaussian and a Lorentzian of one full width, with `fraction` of the area in the second."""
    broad = lorentzian(x, area * fraction, center, fwhm / 2)
    return gaussian(x, area * (1 - fraction), center, fwhm / _FWHM_PER_SIGMA) + broad


def voigt_fwhm(sigma: Any, gamma: Any) -> Any:
    """The full width at half maximum of `voigt`, to 0.03% (Olivero and Longbothum, 1977)."""
    lorentz, gauss = 2 * abs(gamma), _FWHM_PER_SIGMA * sigma
    return 0.5346 * lorentz + np.sqrt(0.2166 * lorentz**2 + gauss**2)
