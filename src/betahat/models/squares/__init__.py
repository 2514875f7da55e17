"""Models for nonlinear least squares."""
