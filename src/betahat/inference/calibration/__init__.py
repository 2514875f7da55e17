"""The fit of a program whose runs are slow and noisy."""
