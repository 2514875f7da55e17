"""Refits of PM6 for water. benchmarks/calibrate.py has more, which take longer."""

import shutil

import numpy as np
import pytest
from calibration.toy import calibrate, codes
from calibration.water import water

import betahat as bh

pytestmark = pytest.mark.skipif(not shutil.which("mopac"), reason="MOPAC is not installed")


def test_six_parameters_from_five_decimals(shared):
    problem = water(shared, "six", "out")
    fit = calibrate(problem.program, problem.target, problem.start)
    assert np.asarray(fit.params) == pytest.approx(problem.truth, rel=1e-4)
    assert fit.evaluations <= 40
    assert codes(fit) == ["noise_floor"]


def test_fifteen_parameters_with_an_undetermined_direction(shared):
    problem = water(shared, "fifteen")
    with pytest.warns(bh.FitWarning, match=r"\(USS_H \+1, USS_O \+1, UPP_O \+1\)"):
        fit = calibrate(problem.program, problem.target, problem.start)
    assert np.sqrt(np.mean(fit.residuals**2)) < 1e-6
    assert fit.evaluations <= 150
    determined = np.isfinite(fit.stderr)
    assert np.asarray(fit.params)[determined] == pytest.approx(problem.truth[determined], rel=1e-6)
    assert determined.sum() == 12
    assert abs(np.asarray(fit.params) - problem.truth).max() < 0.6
