"""Markov chains on an unconstrained vector. Bounds, names and warm-up belong to the layers above.

Every sampler advances one `Chain` to a given number of steps, and writes each `thin`-th state to a
*record* shaped (row, chain, draw). Its rows are the p coordinates, the log density and, for NUTS,
the number of divergences and then the gradient if there is room.
"""
