"""Four Voigt peaks with tied widths on a slope: from a file to a figure and a ratio of areas."""

from pathlib import Path

import betahat as bh

peaks = " + ".join(f"voigt(shift, a{i}, c{i}, s{i}, g{i})" for i in "1234")
start = {"c1": 1050, "c2": 1070, "c3": 1120, "c4": 1140, "s1": 3, "g1": 3, "b0": 0, "b1": 0}
start |= {f"a{i}": 500 for i in "1234"}
ties = {f"{width}{i}": f"{width}1" for width in "sg" for i in "234"}
data = Path(__file__).with_name("spectrum.csv")

fit = bh.fit(f"intensity ~ {peaks} + (b0 + b1*shift)", data, start=start, fixed=ties)
print(fit, fit.derive("a2/a1"), sep="\n\n")
fit.plot(components=True, xlabel="Raman shift (cm$^{-1}$)").savefig("four_peaks.png", dpi=200)
