"""From a scalar cost to its minimum, and from the maximum of a likelihood to its uncertainty."""
