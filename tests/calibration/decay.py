"""A small program to calibrate: a decay curve, printed to six digits as Fortran would.

It notes each run in the file that its first argument names, and misbehaves as the second says.
"""

import math
import os
import sys

log, habit = sys.argv[1:]
with open("input.txt") as given, open("times.txt") as times:  # noqa: PTH123
    line, times = given.read(), [float(word) for word in times]
a, k, c = map(float, line.split())
with open(log, "a") as runs:  # noqa: PTH123
    runs.write(f"{os.getppid()} {line}")
if habit == "fussy" and k > 1.31:
    times.pop(3)  # and it says nothing
with open("output.txt", "w") as output:  # noqa: PTH123
    for t in times:
        output.write(f"VALUE = {a * math.exp(-k * t) + c:.5E}\n".replace("E+", "D+"))
