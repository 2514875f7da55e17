"""Nonlinear least squares. `least_squares` has the loop, and is the place to start."""
