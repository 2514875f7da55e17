"""Models that are linear in their coefficients, for `lstsq` and `polyfit`."""
