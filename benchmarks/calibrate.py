"""Runs of MOPAC that a fit takes, beside SciPy's. It needs MOPAC and the reference problems."""

import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import betahat as bh

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
#: The problem, the file that is read, and the noise added to the target in kcal/mol.
CASES = [("six", "aux", 0), ("six", "out", 0), ("fifteen", "aux", 0), ("fifteen", "aux", 0.05)]
#: SciPy is stopped after this many runs.
LIMIT = 800


def with_betahat(problem, target):
    with warnings.catch_warnings(action="ignore", category=bh.FitWarning):
        fit = bh.calibrate(problem.program, target, problem.start, progress=False)
    return fit.evaluations, np.asarray(fit.params), fit.residuals


def with_scipy(problem, target):
    """Use MINPACK's method, which does best here. A failed run gives NaN."""
    program, tried = problem.program, []

    def residuals(x):
        if len(tried) == LIMIT:
            raise TimeoutError
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(program.files[0], folder)
            program.write(folder, dict(zip(problem.start, x, strict=True)))
            subprocess.run(program.command, cwd=folder, capture_output=True, timeout=60)
            try:
                tried.append((x.copy(), program.read(Path(folder)) - target))
            except (OSError, IndexError, ValueError):
                tried.append((x.copy(), target * np.nan))
        return tried[-1][1]

    with suppress(TimeoutError):
        least_squares(residuals, list(problem.start.values()), method="lm")
    return len(tried), *tried[np.nanargmin([r @ r for _, r in tried])]


def main():
    if not (shutil.which("mopac") and SHARED.is_dir()):
        print("Skipped: this needs MOPAC, and the reference problems beside the checkout.")
        return
    sys.path.append(str(ROOT / "tests"))
    from calibration.water import water

    print(f"{'':30}{'':9}{'runs':>6}{'RMS residual':>15}{'worst parameter':>18}")
    for name, source, noise in CASES:
        problem = water(SHARED, name, source)
        target = problem.target + np.random.default_rng(0).normal(0, noise, 30)
        label = f"{name}, .{source}" + (f", noise {noise}" if noise else "")
        for tool, fit in (("betahat", with_betahat), ("SciPy", with_scipy)):
            runs, x, residuals = fit(problem, target)
            rms, miss = np.sqrt(np.mean(residuals**2)), abs(x / problem.truth - 1).max()
            print(f"{label:30}{tool:9}{runs:6}{rms:15.2g}{miss:18.1e}", flush=True)
