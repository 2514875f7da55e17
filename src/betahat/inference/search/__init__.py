"""Fits that need no starting values, and a second look at those that end badly."""
