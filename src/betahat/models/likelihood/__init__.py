"""Totals as models: a log-likelihood, a log density or a cost, with their derivatives."""
