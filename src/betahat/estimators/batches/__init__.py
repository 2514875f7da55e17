"""The work of `fit_many`."""
