"""The quartic force field of a model of water, by way of an ANPASS input file.

Two Morse bonds and a bend stand in for an electronic structure program. This writes anpass1.in
and fort.9903 in the working directory; `betahat anpass anpass1.in` gives the same constants.
"""

import numpy as np

import betahat as bh


def energy(stretch, bend, antisymmetric):
    """Return the energy in hartree. Its minimum lies a little off the middle of the grid."""
    bonds = (stretch + np.array([antisymmetric, -antisymmetric])) / np.sqrt(2) - 0.0004
    morse, angle = 1 - np.exp(-2.2 * bonds), bend + 0.001
    bending = 0.08 * angle**2 - 0.03 * angle**3 + 0.025 * angle * morse.sum(axis=0)
    return 0.2 * (morse**2).sum(axis=0) - 0.005 * morse.prod(axis=0) + bending


exponents = bh.anpass.terms(3, groups=[[3]])  # the third coordinate is not totally symmetric
displacements = bh.anpass.grid(exponents, step=0.005)
energies = energy(*displacements.T).round(12)
bh.anpass.write("anpass1.in", displacements, energies, exponents, title="Model water")

job = bh.anpass.read("anpass1.in")
field = bh.anpass.fit(job.displacements, job.energies, job.exponents)
bh.anpass.write_force_constants("fort.9903", field)
print(field)
