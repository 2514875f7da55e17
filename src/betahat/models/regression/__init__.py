"""Linear and generalised linear models, written as in R: their families, links and data."""
