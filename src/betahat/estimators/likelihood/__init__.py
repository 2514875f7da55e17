"""The work of `mle`."""
