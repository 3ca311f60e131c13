"""Helpers that the tests share."""

import subprocess
import sys

import arviz_stats
import numpy as np

# With 4 standard errors, a correct sampler fails one comparison in 16,000.
LIMIT = 4.0


def standard_errors(draws):
    """Return the Monte Carlo standard error of the mean of (chain, draw, ...) values."""
    return np.asarray(arviz_stats.mcse(draws, method="mean", chain_axis=0, draw_axis=1))


def z_scores(draws, truth, truth_error=0.0):
    """Return how many standard errors the means of (chain, draw, ...) values are from `truth`."""
    return (draws.mean(axis=(0, 1)) - truth) / np.hypot(standard_errors(draws), truth_error)


def run_cli(*arguments, **options):
    """Run `pystan-mix` in a new process."""
    command = [sys.executable, "-m", "pystan_mix", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)
