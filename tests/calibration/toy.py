"""The problem that decay.py poses, as a function, a `Program` and a job file."""

import json
import sys
from pathlib import Path

import numpy as np

import betahat as bh
from betahat.models.external.outputs import Pattern

TIMES = np.linspace(0, 4, 25)
TRUTH, START = {"a": 2.0, "k": 1.3, "c": 0.5}, {"a": 1.0, "k": 1.0, "c": 1.0}
SCATTER = np.random.default_rng(1).normal(size=len(TIMES))
#: A limit in seconds that no machine is slow enough to reach. It only ends a test that hangs.
FOREVER = 900


def decay(a, k, c):
    return a * np.exp(-k * TIMES) + c


def printed(values, digits=6):
    return np.array([float(f"{value:.{digits - 1}e}") for value in values])


TARGET = decay(**TRUTH)


def calibrate(program, target=TARGET, start=START, **options):
    return bh.calibrate(program, target, start, progress=False, **options)


def codes(fit):
    return [note.code for note in fit.notes]


def miss(fit):
    return max(abs(fit.params[name] / value - 1) for name, value in TRUTH.items())


def command(folder, habit):
    """Lay out the input file, and return the command."""
    np.savetxt(folder / "times.txt", TIMES)
    script = Path(__file__).with_name("decay.py")
    return [sys.executable, "-I", "-S", str(script), str(folder / "runs.log"), habit]


def program(folder, habit="plain", **changes):
    usual = {
        "command": command(folder, habit),
        "files": [folder / "times.txt"],
        "templates": {"input.txt": "{a} {k} {c}\n"},
        "read": Pattern("output.txt", r"VALUE = (\S+)", len(TIMES)),
        "timeout": FOREVER,
    }
    return bh.Program(**usual | changes)


def runs(folder):
    """Return the parent process and the parameters of each run so far."""
    log = folder / "runs.log"
    return [line.split(" ", 1) for line in log.read_text().splitlines()] if log.exists() else []


def job(folder, habit="plain", more=""):
    np.savetxt(
        folder / "target.csv", np.c_[TIMES, TARGET], delimiter=",", header="t,y", comments=""
    )
    path = folder / "job.toml"
    path.write_text(f"""
[program]
command = {json.dumps(command(folder, habit))}
files = ["times.txt"]
templates = {{ "input.txt" = "{{a}} {{k}} {{c}}\\n" }}
outputs = {{ file = "output.txt", pattern = 'VALUE = (\\S+)' }}
target = {{ file = "target.csv", column = "y" }}

[parameters]
a = 1
k = {{ start = 1, lower = 0 }}
c = 1
{more}
""")
    return path
