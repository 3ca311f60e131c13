"""`to_arviz` under whichever ArviZ is installed. A slow test repeats this under ArviZ 1."""

import arviz as az
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

from tests.estimators.quick import mixed_table, quick
from tests.support import LIMIT

X, Y = mixed_table()
LABELS = np.where(Y > 8, "high", np.where(Y > 0, "fair", "low"))
OLD = az.__version__.startswith("0.")


@pytest.mark.filterwarnings("ignore")  # such short chains do not converge
@pytest.mark.parametrize(
    ("y", "names"),
    [
        (Y, ["gp", "network", "online", "stack"]),
        (LABELS, ["gp-classifier", "network-classifier", "stack-classifier"]),
        (Y > 4, ["gp-classifier", "stack-classifier"]),
    ],
    ids=["numbers", "three classes", "two classes"],
)
def test_arviz_summarises_scores_compares_and_plots_every_model(y, names):
    each, scores = {}, {}
    for name in names:
        fit = quick(name, draws=50).fit(X, y)
        data = each[name] = fit.to_arviz()
        assert np.isfinite(az.summary(data)["mean"]).all(), name

        # The likelihood averaged over the draws is the predictive density, to Monte Carlo error.
        drawn = np.exp(np.concatenate(data["log_likelihood"]["y"].to_numpy()))
        gaps = (drawn / np.exp(fit.log_predictive_density(X, y))).mean(axis=1) - 1
        assert abs(gaps.mean()) < LIMIT * stats.sem(gaps), name

        loo = az.loo(data, pointwise=True)
        by_row = (loo.loo_i if OLD else loo.elpd_i).to_numpy()
        assert by_row.shape == (len(y),)
        assert (by_row < np.log(drawn.mean(axis=0))).all(), "a row is harder once it is left out"
        scores[name] = by_row.sum()

        (az.plot_ppc if OLD else az.plot_ppc_dist)(data)
        assert len(pyplot.gca().lines) > 20, name
        pyplot.close("all")
    assert list(az.compare(each).index) == sorted(scores, key=scores.get, reverse=True)
