"""What follows from the fit of a linear or generalised linear model."""
