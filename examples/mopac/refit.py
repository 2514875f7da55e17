"""The fit of job.toml, from Python. It needs MOPAC: `apt-get install mopac`."""

import re
from pathlib import Path

import numpy as np

import betahat as bh

HERE = Path(__file__).parent
PARAMS = "ZS H {zs_h}\nBETAS H {betas_h}\nZP N {zp_n}\nBETAP N {betap_n}\n"


def read_heats(folder):
    """Return the heats relative to the first. If MOPAC skips a job, the count shows it."""
    words = re.findall(r"HEAT_OF_FORMATION:KCAL/MOL=(\S+)", (folder / "ammonia.aux").read_text())
    heats = np.array([float(word.replace("D", "E")) for word in words])
    return heats[1:] - heats[0]


mopac = bh.Program(
    ["mopac", "ammonia.mop"],
    files=[HERE / "ammonia.mop"],
    templates={"params.dat": PARAMS},
    read=read_heats,
    timeout=60,
)
pm7 = np.loadtxt(HERE / "pm7.csv", delimiter=",", skiprows=1, usecols=2)
start = {"zs_h": 1.268641, "betas_h": -8.352984, "zp_n": 1.999246, "betap_n": -15.055017}
print(bh.calibrate(mopac, pm7[1:] - pm7[0], start))
