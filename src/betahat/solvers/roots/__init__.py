"""Roots of n equations in n unknowns."""
