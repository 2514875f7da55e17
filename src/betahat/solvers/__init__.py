"""The algorithms, and their Numba kernels. They see only arrays and a model."""
