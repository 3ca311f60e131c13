"""Bayesian regression in Stan that tells you whether to trust it."""

__version__ = "0.1.0"
