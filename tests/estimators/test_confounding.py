"""The default stack allows for a treatment that goes with the outlook."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pystan_mix import StackedRegressor, load
from pystan_mix.core.rows import Rows
from pystan_mix.terms.propensity import Propensity

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = 300
EFFECT = 0.5
QUICK = {"family": "normal", "effort": 0.1, "random_state": 0, "progress": False}


def study(seed, confounding):
    """Return a table, its y, and each row's true chance of the treatment."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=["a", "b"])
    outlook = np.sin(2 * table["a"]) + 1.2 * table["b"].abs() - 1
    chances = expit(confounding * outlook)
    table["treated"] = 1 * (rng.random(ROWS) < chances)
    return table, outlook + EFFECT * table["treated"] + rng.normal(size=ROWS), chances


def propensities(stack):
    terms = stack.estimators_[0].posterior_.model.terms[0]
    return [term for term in terms if isinstance(term, Propensity)]


def test_the_chance_of_a_confounded_treatment_is_learned_and_saved(tmp_path):
    X, y, true_chances = study(0, confounding=1.5)
    fitted = StackedRegressor(**QUICK).fit(X, y)
    fitted.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    (term,) = propensities(loaded)
    inputs = loaded.estimators_[0].posterior_.encoder.transform(X)
    chances = term.chances(Rows(inputs, y.to_numpy()))
    assert np.corrcoef(chances, true_chances)[0, 1] > 0.8

    contrast = loaded.contrast("treated", 0, 1)
    pd.testing.assert_frame_equal(contrast, fitted.contrast("treated", 0, 1))
    assert abs(contrast["mean"].item() - EFFECT) < (contrast["upper"] - contrast["lower"]).item()
    gaps = loaded.predict(X.assign(treated=1)) - loaded.predict(X.assign(treated=0))
    assert contrast["mean"].item() == pytest.approx(gaps.mean(), abs=0.02)


def test_a_randomised_treatment_gets_no_such_term():
    X, y, _ = study(0, confounding=0)
    assert not propensities(StackedRegressor(**QUICK).fit(X, y))
