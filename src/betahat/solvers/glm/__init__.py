"""Generalised linear models: Newton's method, and what to do where it has no answer."""
