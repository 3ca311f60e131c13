import re

import numpy as np
import pytest
import xarray as xr

from pystan_mix.diagnostics.convergence import Cures, diagnose, mixing, shortfall
from pystan_mix.words import format_rhat

CURES = Cures("SHORT", "STUCK", "DIVERGENT")


def monitored(values, divergent=0):
    diverging = (np.arange(values.size) < divergent).reshape(values.shape)
    axes = ("chain", "draw")
    statistics = {"diverging": (axes, diverging), "reached_max_treedepth": (axes, 0 * diverging)}
    return {"noise": mixing(values)}, xr.Dataset(statistics)


def normal(chains=4, draws=1000):
    return np.random.default_rng(0).normal(size=(chains, draws))


def test_independent_draws_pass():
    diagnosis = diagnose(*monitored(normal()), CURES)
    assert (diagnosis.converged, diagnosis.problems) == (True, ())
    assert str(diagnosis).startswith("Converged: worst R-hat 1.00")
    assert shortfall(monitored(normal())[0]) < 1


@pytest.mark.parametrize(
    ("values", "divergent", "words"),
    [
        (normal() + np.arange(4)[:, None], 0, "disagree about the noise.*STUCK"),
        (normal() * [[1], [1], [1], [2]], 0, "disagree about the noise.*SHORT"),
        (normal(draws=60), 0, "too few effective draws of the noise.*SHORT"),
        (normal(draws=3), 0, "3 draws per chain.*SHORT"),
        (normal(chains=1), 0, "One chain"),
        (np.ones((4, 1000)), 0, "undefined for the noise"),
        (np.where(normal() > 3, np.nan, normal()), 0, "undefined for the noise"),
        (normal(), 100, "100 of 4,000.*DIVERGENT"),
    ],
)
def test_each_kind_of_trouble_fails_with_its_cure(values, divergent, words):
    diagnosis = diagnose(*monitored(values, divergent), CURES)
    assert not diagnosis.converged
    assert str(diagnosis).startswith("NOT converged")
    assert "nan" not in str(diagnosis)
    assert re.search(words, str(diagnosis))


def test_a_few_divergences_are_noted():
    diagnosis = diagnose(*monitored(normal(), 3), CURES)
    assert diagnosis.converged
    assert "3 of 4,000" in diagnosis.notes[0]


def test_an_rhat_past_the_limit_never_prints_as_the_limit():
    assert (format_rhat(1.0101), format_rhat(1.01)) == ("1.011", "1.010")
