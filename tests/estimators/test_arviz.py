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


@pytest.mark.filterwarnings("ignore")  # such short chains do not converge
def test_compare_takes_what_loo_returns_beside_other_fits():
    networks = {f"{k} neurons": quick("network", n_neurons=k, draws=50).fit(X, Y) for k in (1, 3)}
    results = {name: fit.loo() for name, fit in networks.items()}
    others = {"gp": quick("gp", draws=100).fit(X, Y).to_arviz()}
    table = az.compare(results | others, **({} if OLD else {"round_to": "none"}))
    assert table["weight"].sum() == pytest.approx(1, abs=1e-3)
    for name, loo in results.items():
        assert table.loc[name, "elpd_loo" if OLD else "elpd"] == pytest.approx(loo.elpd)
        assert loo.elpd_i.sum().item() == pytest.approx(loo.elpd)
        assert f"{loo.elpd:.2f}" in str(loo)
        # ArviZ's own estimate differs only in the draws' efficiency, which sets the tail's length.
        own = az.loo(networks[name].to_arviz(), pointwise=True)
        assert type(loo) is type(own)
        assert loo.elpd == pytest.approx(own.elpd_loo if OLD else own.elpd, abs=0.1 * loo.se)
        az.plot_khat(loo)
        pyplot.close("all")
