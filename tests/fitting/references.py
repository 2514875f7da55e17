"""Readers for the reference problems that lie beside the checkout."""

import importlib.util
import json
from types import SimpleNamespace

import numpy as np

NIST = """Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2
Lanczos1 Lanczos2 Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Nelson Rat42 Rat43
Roszman1 Thurber""".split()  # noqa: SIM905


def nist(shared, name):
    """Return a problem's formula, data, two starts and certified results."""
    about = json.loads((shared / "nist/models.json").read_text())[name]
    lines = (shared / f"nist/nonlinear/{name}.dat").read_text().splitlines()
    table = np.array([line.split()[2:] for line in lines[40:60] if " = " in line], float)
    names = about["parameters"]
    return SimpleNamespace(
        formula=f"{about['response']} ~ {about['model']}",
        data=dict(zip(about["columns"], np.loadtxt(lines[60:]).T, strict=True)),
        names=names,
        starts=[dict(zip(names, table[:, k], strict=True)) for k in (0, 1)],
        params=table[:, 2],
        stderr=table[:, 3],
        rss=next(float(line.split()[-1]) for line in lines if "Residual Sum of" in line),
    )


def pitfalls(shared, kind):
    """Return the cases of one kind, by name."""
    cases = json.loads((shared / "pitfalls/cases.json").read_text())
    return {case["id"]: case for case in cases if case["kind"] == kind}


def module(path):
    """Import a file."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
