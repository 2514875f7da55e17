"""Parameters, observations, and the kinds of model that the solvers can be given."""
