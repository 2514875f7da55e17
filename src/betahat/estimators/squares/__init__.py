"""The forms that a nonlinear least-squares fit may take."""
