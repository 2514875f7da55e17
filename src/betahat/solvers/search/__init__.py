"""A search for the least sum of squares from many starts."""
