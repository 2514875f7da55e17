"""`curve_fit`: SciPy's interface to `fit`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.estimators.squares.curves import FunctionFit
from betahat.inference.estimate import Estimate
from betahat.inference.squares.minimum import DEFAULTS, Settings
from betahat.models.signature import signature_of
from betahat.models.snapshot import floats
from betahat.solvers.scans import all_finite

_OPEN = (-math.inf, math.inf)
_SETTINGS = DEFAULTS._replace(discreet=True)
#: Options that tune SciPy's solvers, and have nothing to tune here.
_IGNORED = frozenset(
    {"ftol", "xtol", "gtol", "epsfcn", "factor", "diag", "x_scale", "diff_step", "verbose"}
    | {"tr_solver", "tr_options", "jac_sparsity", "workers"}
)
#: For each of SciPy's losses rho(z), the ratio rho(z) / z, which tends to 1 with z.
_LOSS_RATIOS: dict[str, Callable[[Any], Any]] = {
    "soft_l1": lambda z: 2 / (1 + np.sqrt(1 + z)),
    "huber": lambda z: np.where(z <= 1, 1, (2 * np.sqrt(z) - 1) / z),
    "cauchy": lambda z: np.where(z < 1e-8, 1 - z / 2, np.log1p(z) / z),
    "arctan": lambda z: np.where(z < 1e-8, 1, np.arctan(z) / z),
}


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = _OPEN,
    method: str | None = None,
    jac: Callable[..., Any] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> Any:
    """Fit f(xdata, *params) to ydata, with the arguments and results of SciPy's `curve_fit`.

    Returns:
        popt and pcov, and with `full_output` also infodict, mesg and ier.
    """
    limits = _limits(bounds, method) if bounds is not _OPEN or method else None
    x, y = _checked(xdata, ydata, check_finite, nan_policy)
    if nan_policy is not None:
        x, y, sigma = _without_nan(x, y, sigma, nan_policy)
    start = _start(f, p0, limits)
    if y.size == 1:  # the function gives residuals, or compares many values with one
        y = y + np.zeros(np.shape(f(x, *start)))
    if y.size < len(start):
        raise TypeError(
            f"The number of func parameters={len(start)} must not exceed the number of data "
            f"points={y.size}"
        )
    settings, jac = _SETTINGS, jac if callable(jac) else None
    if kwargs:
        settings, jac = _with_options(kwargs, jac)
    if kwargs.get("loss", "linear") != "linear":
        f = _robust(f, y, sigma, kwargs["loss"], kwargs.get("f_scale", 1.0))
        y, sigma, jac = np.zeros_like(y), None, None
    problem = FunctionFit(f, x, y, start, sigma, None, limits, None, None)
    estimate = problem.solve(jac, settings)._estimate
    found = estimate.params.copy(), _covariance(estimate, absolute_sigma)
    return (*found, _details(estimate), "The fit converged.", 1) if full_output else found


def _limits(bounds: Any, method: str | None) -> Any:
    """Return the lower and upper bounds, or None if they are all open."""
    if method not in (None, "lm", "trf", "dogbox"):
        raise InputError(f"method is {method!r}, but it must be 'lm', 'trf' or 'dogbox'.")
    low, high = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if np.isinf(low).all() and np.isinf(high).all():
        return None
    if method == "lm":
        raise InputError("Method 'lm' only works for unconstrained problems.")
    if not np.all(np.less(low, high)):
        raise InputError("Each lower bound must be strictly less than each upper bound.")
    return low, high


def _checked(
    x: Any, y: Any, check_finite: bool | None, nan_policy: str | None
) -> tuple[Any, Array]:
    """SciPy makes an array of any sequence, and hands any other x to the function as it is."""
    is_array = isinstance(x, np.ndarray | list | tuple)
    x, y = floats(x, "xdata") if is_array else x, floats(y, "ydata")
    if not y.size:
        raise InputError("`ydata` must not be empty!")
    strict = nan_policy is None if check_finite is None else check_finite
    if strict and not (all_finite(y.ravel()) and (not is_array or all_finite(x.ravel()))):
        raise InputError("array must not contain infs or NaNs")
    return x, y


def _without_nan(x: Any, y: Array, sigma: Any, policy: str) -> tuple[Any, Array, Any]:
    if policy == "propagate":
        raise InputError("`nan_policy='propagate'` is not supported by this function.")
    if policy not in ("raise", "omit"):
        raise InputError("nan_policy must be one of {'raise', 'omit', None}")
    missing = np.isnan(y) | np.isnan(floats(x, "xdata")).reshape(-1, y.size).any(axis=0)
    if not missing.any():
        return x, y, sigma
    if policy == "raise":
        raise InputError("The input contains nan values")
    kept = np.flatnonzero(~missing)
    sigma = np.asarray(sigma)[np.ix_(*[kept] * np.ndim(sigma))] if np.size(sigma) > 1 else sigma
    return np.asarray(x)[..., kept], y[kept], sigma


def _start(f: Callable[..., Any], p0: Any, limits: Any) -> Any:
    """Return the starts. With no p0 they are SciPy's: 1, or a point inside the bounds."""
    if p0 is None:
        count = len(signature_of(f, 1).positional)
        if not count:
            raise InputError("Unable to determine number of fit parameters.")
        if limits is None:
            return [1.0] * count
        low, high = (np.broadcast_to(side, count).astype(float) for side in limits)
        with np.errstate(invalid="ignore"):
            choices = np.array([(low + high) / 2, low + 1, high - 1, np.ones(count)])
        return choices[np.isfinite(choices).argmax(axis=0), np.arange(count)]
    start = p0 if type(p0) is list else np.atleast_1d(p0)
    if limits is not None and (np.less(start, limits[0]) | np.greater(start, limits[1])).any():
        raise InputError("Initial guess is outside of provided bounds")
    return start


def _with_options(options: dict[str, Any], jac: Any) -> tuple[Settings, Any]:
    if "args" in options:
        raise InputError("'args' is not a supported keyword argument.")
    known = {"maxfev", "max_nfev", "col_deriv", "loss", "f_scale"}
    if unknown := options.keys() - known - _IGNORED:
        raise TypeError(f"curve_fit() got an unexpected keyword argument {listing(unknown)}")
    limit = int(options.get("maxfev") or options.get("max_nfev") or _SETTINGS.max_steps)
    transposed = jac and options.get("col_deriv")
    # A high limit was set to help SciPy along, and should not forbid a search.
    settings = _SETTINGS._replace(max_steps=limit) if limit < 1000 else _SETTINGS
    return settings, (lambda *args: np.transpose(jac(*args))) if transposed else jac


def _robust(f: Callable[..., Any], y: Array, sigma: Any, loss: Any, scale: float) -> Any:
    """Return residuals whose squares are SciPy's loss, which takes its scale as given."""
    ratio = (
        (lambda z: loss(z + 1e-300)[0] / (z + 1e-300)) if callable(loss) else _LOSS_RATIOS.get(loss)
    )
    if ratio is None:
        raise InputError(f"loss is {loss!r}, but it must be linear, {listing(_LOSS_RATIOS)}.")
    whitening = np.linalg.inv(np.linalg.cholesky(sigma)) if np.ndim(sigma) == 2 else None
    deviations = 1.0 if sigma is None else floats(sigma, "sigma")

    def residuals(x: Any, *params: Any) -> Any:
        misses = f(x, *params) - y
        misses = misses / deviations if whitening is None else whitening @ misses
        return misses * np.sqrt(ratio((misses / scale) ** 2))

    return residuals


def _covariance(estimate: Estimate, absolute_sigma: bool) -> Array:
    size, dof = len(estimate.params), estimate.dof
    if estimate.rank == size and (absolute_sigma or dof > 0):
        unit = estimate.unit_covariance()
        return unit if absolute_sigma else unit * (estimate.rss / dof)
    from scipy.optimize import OptimizeWarning

    causes = " ".join(note.message for note in estimate.notes if note.serious)
    message = f"Covariance of the parameters could not be estimated. {causes}"
    warnings.warn(message, OptimizeWarning, stacklevel=3)
    return np.full((size, size), math.inf)


def _details(estimate: Estimate) -> dict[str, Any]:
    """Return what MINPACK does. The first columns of `fjac` hold R transposed, with pivoting."""
    from scipy.linalg import qr
    from scipy.optimize import approx_fprime

    data, model = estimate.observations, estimate.objective.runnable()  # type: ignore[union-attr]
    if estimate.backend == "compiled":
        slopes = model.compiled.linearisation(estimate.params)[:-1]
    else:
        steps = 1e-7 * np.where(estimate.params == 0, 1, abs(estimate.params))
        slopes = np.atleast_2d(approx_fprime(estimate.params, model.values, steps)).T
    *columns, fvec = data.weighted(*slopes, estimate.fitted())
    q, r, pivots = qr(np.transpose(columns), mode="economic", pivoting=True)
    fjac = np.zeros((len(r), len(fvec)))
    fjac[:, : len(r)] = r.T
    return {
        "nfev": estimate.evaluations,
        "fvec": fvec,
        "fjac": fjac,
        "ipvt": pivots,
        "qtf": q.T @ fvec,
    }
