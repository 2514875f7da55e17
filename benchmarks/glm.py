"""Generalised linear models, with standard errors, beside statsmodels, glum and scikit-learn.

scikit-learn has no standard errors, so it gets the quickest that NumPy can add. glum's own
`std_errors` is slower than that, so it gets the same.
"""

import tracemalloc

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor

import betahat as bh
from benchmarks.timing import compare

NEWTON = {"solver": "newton-cholesky", "fit_intercept": False}
#: For each family: its link, statsmodels' family and scikit-learn's model.
FAMILIES = {
    "binomial": ("logit", sm.families.Binomial(), lambda: LogisticRegression(C=np.inf, **NEWTON)),
    "poisson": ("log", sm.families.Poisson(), lambda: PoissonRegressor(alpha=0, **NEWTON)),
    "gamma": (
        "log",
        sm.families.Gamma(sm.families.links.Log()),
        lambda: GammaRegressor(alpha=0, **NEWTON),
    ),
}


def response(family, eta, rng):
    if family == "binomial":
        return 1.0 * (rng.random(len(eta)) < expit(eta))
    return 1.0 * rng.poisson(np.exp(eta)) if family == "poisson" else rng.gamma(3, np.exp(eta) / 3)


def errors(family, model, x, y):
    mean = (expit if family == "binomial" else np.exp)(x @ model.fit(x, y).coef_.ravel())
    if family == "gamma":
        information = x.T @ x * ((len(x) - x.shape[1]) / np.square(y / mean - 1).sum())
    else:
        scaled = x * np.sqrt(mean * (1 - mean) if family == "binomial" else mean)[:, None]
        information = scaled.T @ scaled
    return np.sqrt(np.linalg.inv(information).diagonal())


def matrix(family, rows, columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    x[:, 0] = 1
    y = response(family, x @ rng.normal(size=columns) * 0.7 / columns**0.5, rng)
    link, theirs, scikit = FAMILIES[family]
    glum = {"family": family, "alpha": 0, "fit_intercept": False}
    jobs = {
        "betahat": lambda: np.asarray(bh.glm(x, y, family, link=link).stderr),
        "statsmodels": lambda: sm.GLM(y, x, theirs).fit().bse,
        "glum": lambda: errors(family, GeneralizedLinearRegressor(**glum), x, y),
        "scikit-learn": lambda: errors(family, scikit(), x, y),
    }
    np.testing.assert_allclose(jobs["betahat"](), jobs["scikit-learn"](), 1e-2)
    compare(f"{family}, {rows:,} x {columns}", jobs, rounds=2)
    if rows > 100_000:
        tracemalloc.start()
        jobs["betahat"]()
        print(f"  peak memory beside X's: {tracemalloc.get_traced_memory()[1] / x.nbytes:.0%}")
        tracemalloc.stop()


def formula(family, rows, numbers, levels):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({f"x{j}": rng.normal(size=rows) for j in range(numbers)})
    eta = data.to_numpy() @ rng.normal(size=numbers) * 0.5 / numbers**0.5
    for name, count in zip("gh", levels, strict=True):
        codes = rng.integers(count, size=rows)
        data[name] = np.array([f"level {k}" for k in range(count)])[codes]
        eta += 0.3 * rng.normal(size=count)[codes]
    text, data["y"] = "y ~ " + " + ".join(data), response(family, eta, rng)
    link, theirs, _ = FAMILIES[family]
    jobs = {
        "betahat": lambda: bh.glm(text, data, family, link=link).stderr,
        "statsmodels": lambda: smf.glm(text, data, family=theirs).fit().bse,
    }
    compare(f"{family}, formula, {rows:,} x {len(jobs['betahat']())}", jobs, rounds=1)


def many_levels(rows, levels):
    """glum keeps a factor as codes too. It is timed without standard errors."""
    rng = np.random.default_rng(2)
    codes, x = rng.integers(levels, size=rows), rng.normal(size=rows)
    y = response("poisson", 0.3 * x + 0.3 * rng.normal(size=levels)[codes], rng)
    data = pd.DataFrame({"x": x, "g": pd.Categorical(codes), "y": y})
    glum = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    jobs = {
        "betahat": lambda: bh.glm("y ~ x + g", data, "poisson").params["x"],
        "glum": lambda: glum.fit(data[["x", "g"]], y).coef_[0],
    }
    np.testing.assert_allclose(jobs["betahat"](), jobs["glum"](), 1e-3)
    compare(f"poisson, {rows:,} rows, {levels:,} levels", jobs, rounds=2)


def main():
    many_levels(1_000_000, 1000)
    for rows, columns, numbers, levels in ((500, 6, 2, (3, 2)), (1_000_000, 20, 6, (10, 5))):
        for family in FAMILIES:
            matrix(family, rows, columns)
        for family in FAMILIES:
            formula(family, rows, numbers, levels)
