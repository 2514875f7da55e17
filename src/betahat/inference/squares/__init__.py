"""The minimum of a sum of squares, and what may be amiss with it."""
