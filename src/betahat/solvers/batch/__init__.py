"""Kernels that run a solver on each row of a batch, over memory that is used again."""
