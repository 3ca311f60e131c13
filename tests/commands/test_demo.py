import json

import arviz_stats
import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import train_test_split

from pystan_mix import NetworkRegressor, load
from tests.support import LIMIT, run_cli, standard_errors, z_scores


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Some predictions go beyond")
def test_the_demo_converges_agrees_with_direct_and_predicts_like_bayesian_ridge(tmp_path):
    result = run_cli("demo", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Converged: worst R-hat" in result.stdout
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["sampler"], summary["converged"], summary["rows_used"]) == ("gibbs", True, 353)
    assert load(tmp_path / "model.nc").diagnose().verdict == "good"
    assert (tmp_path / "report.html").stat().st_size < 3e6

    X, y = load_diabetes(return_X_y=True, scaled=False)
    X, X_test, y, y_test = train_test_split(X, np.log(y), test_size=0.2, random_state=0)
    gibbs = load(tmp_path / "model.nc")
    coupled = gibbs.predict_draws(X_test)
    assert arviz_stats.rhat(coupled, chain_axis=0, draw_axis=1).max() <= 1.01
    assert arviz_stats.ess(coupled, chain_axis=0, draw_axis=1).min() >= 400

    rmse = np.sqrt(np.mean((gibbs.predict(X_test) - y_test) ** 2))
    ridge = np.sqrt(np.mean((BayesianRidge().fit(X, y).predict(X_test) - y_test) ** 2))
    assert f"RMSE {rmse:.3f}" in result.stdout
    assert rmse < 1.03 * ridge

    settings = gibbs.get_params() | {"sampler": "direct", "warmup": 300, "progress": False}
    direct = NetworkRegressor(**settings).fit(X, y).predict_draws(X_test)
    centre = direct.mean(axis=(0, 1))
    for ours, theirs in ((coupled, direct), ((coupled - centre) ** 2, (direct - centre) ** 2)):
        assert (
            np.abs(z_scores(ours, theirs.mean(axis=(0, 1)), standard_errors(theirs))).max() < LIMIT
        )
