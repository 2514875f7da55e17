"""One module for each verb: check the arguments, choose a model and a solver, build the result."""
