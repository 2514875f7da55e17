"""Quartic force fields from energies on a grid, and the files of the ANPASS program."""

from betahat.anpass.fitting import fit
from betahat.anpass.force_field import ForceField
from betahat.anpass.reader import Input, read, read_force_constants
from betahat.anpass.taylor import grid, terms
from betahat.anpass.writer import write, write_force_constants

__all__ = [
    "ForceField",
    "Input",
    "fit",
    "grid",
    "read",
    "read_force_constants",
    "terms",
    "write",
    "write_force_constants",
]
