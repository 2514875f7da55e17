"""The MOPAC problems that lie beside the checkout."""

import re
from functools import partial
from types import SimpleNamespace

import numpy as np

import betahat as bh

_PATTERNS = {
    "aux": r"HEAT_OF_FORMATION:KCAL/MOL=(\S+)",
    "out": r"FINAL HEAT OF FORMATION = +(\S+)",
}


def _relative_heats(source, folder):
    words = re.findall(_PATTERNS[source], (folder / f"water.{source}").read_text())
    heats = np.array([float(word.replace("D", "E")) for word in words])
    return heats[1:] - heats[0]


def _parameters(path):
    rows = map(str.split, path.read_text().splitlines())
    return {f"{name}_{element}": float(value) for name, element, value in rows}


def water(shared, name, source="aux"):
    """Return a problem's program, target, start and true parameters."""
    folder = shared / "mopac"
    start = _parameters(folder / name / "start.dat")
    template = "".join(f"{key.replace('_', ' ')} {{{key}}}\n" for key in start)
    return SimpleNamespace(
        program=bh.Program(
            ["mopac", "water.mop"],
            files=[folder / "water.mop"],
            templates={"params.dat": template},
            read=partial(_relative_heats, source),
            timeout=60,
        ),
        target=np.loadtxt(folder / name / "target.csv", delimiter=",", skiprows=2, usecols=2),
        start=start,
        truth=np.array(list(_parameters(folder / name / "truth.dat").values())),
    )
