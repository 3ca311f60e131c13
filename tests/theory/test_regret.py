"""Regret, risk and tuning against values worked out in 30-digit arithmetic."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from pystan_mix import theory

close = partial(pytest.approx, rel=1e-9)
SIZES = {"n_rows": 10**6, "n_inputs": 10, "variation": 2}
RISK = theory.SequenceSetting(**SIZES, n_neurons=8, resolution=100, beta=0.01)
GAUSSIAN = replace(RISK, beta=4)
ERRORS = {"residual": 0.3, "excess": 0.02}


def test_approximation_errors():
    assert theory.lemma11_error(RISK) == close(1.3)
    assert theory.lemma11_error(RISK, "sharp") == close(0.2900720885)
    trained = replace(RISK, variation=1.5)
    assert theory.corollary3_error(trained, true_variation=2, mean_square=0.5) == close(1.24375)


def test_theorems_8_and_9():
    log, square = (
        theory.theorem8_bound(RISK, **ERRORS),
        theory.theorem9_bound(RISK, **ERRORS, c2=25),
    )
    assert (log.value, square.value) == close((1.245614423, 1.745614423))
    assert square.applies
    assert square.beats_trivial
    assert theory.theorem9_bound(RISK, **ERRORS, c2=25, form="sharp").value < square.value
    assert not theory.theorem8_bound(replace(RISK, n_rows=1000), **ERRORS).beats_trivial


def test_corollary_4():
    doubled = replace(RISK, activation="squared_relu", n_neurons=16, variation=4)
    assert theory.theorem8_bound(doubled, **ERRORS, form="printed").value == close(3.902108062)
    assert theory.theorem8_bound(doubled, **ERRORS).value == close(1.489176218)


@pytest.mark.parametrize(
    ("change", "reason", "sharp_applies"),
    [
        ({"prior": "uniform"}, "lattice prior only", False),
        ({"n_neurons": 7.5}, "not whole", False),
        ({"gain": 2}, "reaches 3.08", True),
        ({"activation": "squared_relu"}, "reaches 2", True),
    ],
)
def test_a_broken_assumption_is_named(change, reason, sharp_applies):
    setting = replace(RISK, **change)
    for bound in (
        partial(theory.theorem9_bound, residual=0.3, c2=25),
        partial(theory.corollary6_bound, noise=0.5),
        theory.theorem11_bound,
        partial(theory.theorem12_bound, divergence=0.01),
    ):
        assert reason in " ".join(bound(setting).unmet)
        assert bound(setting, form="sharp").applies == sharp_applies


def test_corollary_5():
    tune = partial(theory.corollary5_tuning, **SIZES, **ERRORS, c2=25)
    printed, best = tune(rule="printed"), tune(rule="minimum")
    assert (printed.setting.beta, printed.setting.n_neurons) == close((0.007472308331, 21.41239265))
    assert (printed.bound.value, tune(rule="paper").bound.value) == close(
        (3.700642972, 3.126098111)
    )
    found = best.setting.beta, best.setting.n_neurons, best.bound.value
    assert found == close((0.007506864101, 6.802506549, 1.674040686))


def test_corollary_6():
    bound = partial(theory.corollary6_bound, RISK, noise=0.5, misfit=0.01)
    assert (bound(form="printed").value, bound().value) == close((1.332579094, 1.692579094))
    tuned = theory.corollary6_tuning(**SIZES, noise=0.5, misfit=0.01, rule="printed")
    found = tuned.setting.beta, tuned.setting.n_neurons, tuned.bound.value
    assert found == close((0.01756273675, 28.46936711, 2.424801657))


def test_theorems_11_and_12():
    assert theory.theorem11_bound(GAUSSIAN, misfit=0.01, form="printed").value == close(5.242472831)
    tuned = theory.theorem11_tuning(**SIZES, beta=4, misfit=0.01, rule="printed")
    assert (tuned.setting.n_neurons, tuned.bound.value) == close((63.72773510, 0.7932042356))
    bound = partial(theory.theorem12_bound, GAUSSIAN, divergence=0.01)
    assert bound(cutoff=3).value == close(0.2966009786)
    least = min(bound(cutoff=cutoff).value for cutoff in np.linspace(2.5, 4, 1501))
    assert least - 1e-6 < bound().value <= least
    printed, paper = (
        theory.theorem12_tuning(**SIZES, beta=4, rule=r) for r in ("printed", "paper")
    )
    found = printed.setting.n_neurons, printed.cutoff, paper.cutoff
    assert found == close((109.5251228, 3.844712208, 2.922356104))
    assert theory.theorem12_tuning(**SIZES, beta=4).bound.value < paper.bound.value


def test_theorem_10_for_a_two_point_prior():
    found = theory.theorem10_bound(distances=[[0, 2], [2, 2]], n_rows=3, beta=1)
    assert found == close((1 - np.log((1 + np.exp(-1)) / 2)) / 8)


def test_the_minimiser_of_corollary_6_is_that_of_a_numerical_search():
    def bound(logs):
        setting = replace(
            RISK, **dict(zip(("beta", "n_neurons", "resolution"), np.exp(logs), strict=True))
        )
        return theory.corollary6_bound(setting, noise=0.5, misfit=0.01).value

    tuned = theory.corollary6_tuning(**SIZES, noise=0.5, misfit=0.01, rule="minimum")
    assert tuned.bound.value == pytest.approx(minimize(bound, [-4, 2, 4]).fun, rel=1e-7)


@pytest.mark.parametrize("n_rows", [3, 300, 30_000])
def test_whole_tuning_is_that_of_an_exhaustive_search(n_rows):
    tuned = theory.corollary5_tuning(n_rows=n_rows, n_inputs=3, variation=1, c2=2, residual=0.3)
    K, M = np.array(list(product(range(1, 20), range(1, 400)))).T
    error = 1 / K + 20 / M
    values = 4 * np.sqrt(K * M * np.log(7) / n_rows) + error / 2 + 0.3 * np.sqrt(error)
    assert tuned.bound.value == close(values.min())
    assert tuned.bound.applies


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: replace(RISK, beta=0), "beta=0"),
        (lambda: replace(RISK, prior="flat"), "prior='flat'"),
        (lambda: theory.lemma11_error(RISK, "best"), "form='best'"),
        (lambda: theory.theorem8_bound(RISK, residual=0.1, excess=1), "excess=1"),
        (lambda: theory.theorem12_bound(RISK, divergence=0.1, cutoff=1), "cutoff=1"),
        (lambda: theory.theorem11_tuning(**SIZES, beta=1, rule="best"), "rule='best'"),
        (lambda: theory.theorem12_tuning(**SIZES, beta=1e4, rule="paper"), "cut-off needs"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
