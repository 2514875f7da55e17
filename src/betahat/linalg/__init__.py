"""Linear algebra that needs only NumPy and SciPy."""
