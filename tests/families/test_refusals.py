"""What a family cannot fit is refused before Stan starts, with the row and the cure."""

import numpy as np
import pytest

from pystan_mix import (
    NetworkClassifier,
    NetworkRegressor,
    TruncatedGPClassifier,
    TruncatedGPRegressor,
)
from pystan_mix.engine.runner import Runner

X = np.linspace(-1, 1, 6)[:, None]
Y = np.array([1.0, 2, 4, 3, 7, 5])


def with_row(value, others=1.0):
    return np.where(np.arange(6) == 3, value, others)


@pytest.fixture(autouse=True)
def no_stan(monkeypatch):
    monkeypatch.delattr(Runner, "launch")


@pytest.mark.parametrize("kind", [NetworkRegressor, TruncatedGPRegressor])
@pytest.mark.parametrize(
    ("settings", "given", "words"),
    [
        (
            {"family": "lognormal", "zeros": False},
            {"y": with_row(0, Y)},
            "y is 0 in row 3.*above zero.*zeros=True.*censored=-1",
        ),
        ({"family": "lognormal"}, {"y": np.r_[np.nan, with_row(-1, Y)[1:]]}, "y is -1 in row 3"),
        (
            {"family": "poisson"},
            {"y": with_row(2.5, Y)},
            "y is 2.5 in row 3.*whole numbers.*exposure",
        ),
        ({"family": "counts"}, {"y": with_row(-2, Y)}, "y is -2 in row 3"),
        ({}, {"sample_weight": with_row(-1)}, "sample_weight is -1 in row 3.*Use 0"),
        ({}, {"sample_weight": with_row(np.nan)}, "sample_weight is missing in row 3"),
        ({}, {"sample_weight": np.zeros(6)}, "Every sample weight is zero"),
        ({}, {"sample_weight": np.ones(5)}, "X has 6 rows"),
        ({"family": "poisson"}, {"exposure": with_row(0)}, "exposure is 0 in row 3.*drop the row"),
        ({"family": "poisson"}, {"exposure": "years"}, "give the values of exposure"),
        ({}, {"exposure": Y}, "takes no exposure.*'poisson'.*'gamma'"),
        ({}, {"censored": np.ones(6, bool)}, "Every row is censored.*`event`"),
        ({}, {"censored": with_row(2, 0)}, "censored is 2 in row 3"),
        ({"family": "poisson"}, {"censored": with_row(1, 0)}, "cannot be censored"),
        ({"family": "poisson", "noise": "varying"}, {}, "noise='varying' means nothing"),
        ({"family": "bernoulli"}, {}, "Use a classifier"),
        ({"family": "gamma"}, {"y": with_row(-1, Y - 1)}, "y is -1 in row 3.*above zero"),
        (
            {"family": "beta"},
            {"y": with_row(1.5, Y / 10)},
            "y is 1.5 in row 3.*Divide a percentage",
        ),
        ({"family": "beta"}, {"y": Y % 2}, "0 or 1 in every row.*'binomial'"),
        ({"family": "binomial"}, {"y": with_row(2, Y % 2)}, "y is 2 in row 3.*`trials`"),
        ({"family": "binomial"}, {"y": Y / 2, "trials": 9}, "y is 0.5 in row 0.*numerator"),
        ({"family": "auto"}, {"trials": with_row(2, 9)}, "y is 3 in row 3.*more successes.*are 2"),
        ({"family": "binomial"}, {"trials": with_row(8.5, 9)}, "trials is 8.5 in row 3.*whole"),
        ({"family": "binomial"}, {"trials": with_row(0, 9)}, "trials is 0 in row 3.*drop the row"),
        ({"family": "poisson"}, {"trials": 9}, "not for successes.*'binomial'"),
        ({"family": "auto"}, {"trials": 9, "exposure": 2}, "Give only one"),
        ({"family": "auto"}, {"event": Y > 2, "censored": Y < 2}, "Give only one"),
        *(
            ({"family": name}, {"y": 0 * Y}, "y is 0 in every one of the 6 rows")
            for name in ("auto", "gamma", "poisson", "binomial", "beta")
        ),
        ({"zeros": True}, {}, "zeros=True means nothing to family='normal'.*'gamma'"),
        ({"zeros": "yes"}, {}, "zeros='yes' is not allowed"),
        ({"family": "cauchy"}, {}, "family='cauchy' is not allowed"),
        ({"trend": "yes"}, {}, "trend='yes' is not allowed"),
    ],
)
def test_a_regressor_refuses(kind, settings, given, words):
    with pytest.raises(ValueError, match=words):
        kind(**settings).fit(X, **{"y": Y} | given)


@pytest.mark.parametrize("kind", [NetworkClassifier, TruncatedGPClassifier])
@pytest.mark.parametrize(
    ("settings", "given", "words"),
    [
        ({}, {"y": ["a"] * 6}, "only one class, 'a'"),
        ({}, {"y": Y / 3}, "continuous.*regressor"),
        ({}, {"y": np.array([1, "a"] * 3, dtype=object)}, "mixes numbers and text"),
        ({}, {"y": Y > 3, "sample_weight": Y > 3}, "all of one class"),
        ({"family": "bernoulli"}, {"y": Y % 3}, "y has 3.*'categorical'"),
        ({"family": "poisson"}, {"y": Y > 3}, "Use a regressor"),
    ],
)
def test_a_classifier_refuses(kind, settings, given, words):
    with pytest.raises(ValueError, match=words):
        kind(**settings).fit(X, **given)


@pytest.mark.parametrize(
    "settings",
    [
        {"family": "student_t", "sampler": "gibbs"},
        {"noise": "varying", "rho": 5},
        {"family": "poisson", "zeros": True, "sampler": "gibbs"},
        {"family": "poisson", "prior": "relevance", "sampler": "gibbs"},
    ],
)
def test_the_coupling_is_refused_where_no_bound_holds(settings):
    with pytest.raises(ValueError, match=r"needs the coupling.*sampler='direct'"):
        NetworkRegressor(**settings).fit(X, Y)


def test_new_rows_are_checked_too():
    counts = TruncatedGPRegressor(family="poisson", method="exact").fit(X, Y)
    with pytest.warns(UserWarning, match="first in row 3"):
        assert np.isnan(counts.predict(X, exposure=with_row(-1))).nonzero()[0].tolist() == [3]
    with pytest.raises(ValueError, match=r"in row 3.*whole numbers"):
        counts.log_predictive_density(X, with_row(0.5))
    with pytest.raises(ValueError, match="family is normal"):
        TruncatedGPRegressor(method="exact").fit(X, Y).predict(X, exposure=2)
    with pytest.raises(ValueError, match=r"'c' in row 1.*classes are 'a'.*'b'"):
        TruncatedGPClassifier(method="exact").fit(X, list("ababab")).log_predictive_density(
            X[:2], ["a", "c"]
        )


def test_the_order_of_plain_text_is_only_taken_with_a_warning():
    with pytest.warns(UserWarning, match="alphabetical order: 'high', 'low'"):
        TruncatedGPClassifier(family="ordinal", method="exact").fit(X, ["low", "mid", "high"] * 2)
