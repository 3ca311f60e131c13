import copy
import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from pystan_mix import NetworkRegressor, StackedRegressor, TruncatedGPRegressor, load
from pystan_mix.commands.fit import run_fit
from pystan_mix.commands.request import FitRequest
from pystan_mix.core import held_out
from pystan_mix.core.held_out import Folds
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics import leave_one_out
from pystan_mix.engine.runner import Runner
from pystan_mix.families.normal import NORMAL
from pystan_mix.gp import fitting as gp_fitting
from pystan_mix.network import fitting as network_fitting
from pystan_mix.network import folds as network_folds
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.stack import posterior as stack_posterior
from pystan_mix.stack.validation import forecast_unseen
from pystan_mix.stack.weights import stacking_weights
from pystan_mix.tables import TableOptions
from tests.estimators.quick import mixed_table, quick
from tests.support import LIMIT, run_cli

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Some predictions go beyond"
)


def wave(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 2))
    return X, 50 + 10 * (np.sin(4 * X[:, 0]) + 0.3 * rng.normal(size=rows))


X, Y = wave(120, 0)
X_NEW, Y_NEW = wave(500, 1)
QUIET = {"random_state": 0, "progress": False}


def network(*arguments, **settings):
    return NetworkRegressor(*arguments, **{"sampler": "direct", "chains": 2} | QUIET | settings)


@pytest.fixture(scope="module")
def stack():
    members = [
        ("stiff", network(4, variation=1, gain=1, warmup=150, draws=300)),
        ("supple", network(16, warmup=150, draws=150)),
        TruncatedGPRegressor(method="exact", scale=False, noise=3.0, draws=400),
    ]
    return StackedRegressor(members, spread=1, **QUIET).fit(X, Y)


def test_the_weights_maximise_the_held_out_score():
    y = np.random.default_rng(0).standard_t(4, 400)
    densities = stats.norm.logpdf(y, [[0], [0], [3]], [[0.8], [2.5], [1]])

    def loss(free):
        weights = np.exp(free - logsumexp(free))
        mixed = logsumexp(densities, b=weights[:, None], axis=0)
        return -mixed.sum() - 0.5 * np.log(weights).sum()

    best = optimize.minimize(loss, np.zeros(3)).x
    assert stacking_weights(densities) == pytest.approx(np.exp(best - logsumexp(best)), abs=1e-4)


def test_a_member_that_cannot_fit_gets_little_weight_and_the_mixture_is_calibrated(stack):
    assert stack.names_ == ["stiff", "supple", "Gaussian process"]
    assert stack.weights_.sum() == pytest.approx(1)
    assert stack.weights_[0] < 0.05
    lower, upper = stack.predict_interval(X_NEW).T
    assert 0.85 < np.mean((lower < Y_NEW) & (upper > Y_NEW)) < 0.95
    scores = [each.log_predictive_density(X_NEW, Y_NEW).mean() for each in stack.estimators_]
    assert stack.log_predictive_density(X_NEW, Y_NEW).mean() > max(scores) - 0.03


def test_predictions_are_those_of_the_weighted_mixture(stack, monkeypatch):
    rows, y, weights = X_NEW[:20], Y_NEW[:20], stack.weights_
    means, sds = np.array(
        [each.predict(rows, return_std=True) for each in stack.estimators_]
    ).swapaxes(0, 1)
    mean, sd = stack.predict(rows, return_std=True)
    assert mean == pytest.approx(weights @ means)
    densities = np.exp([each.log_predictive_density(rows, y) for each in stack.estimators_])
    with monkeypatch.context() as patch:
        patch.setattr(stack_posterior, "condensed", lambda law, share, fewest: law)
        _, whole_sd = stack.predict(rows, return_std=True)
        assert whole_sd**2 == pytest.approx(weights @ (sds**2 + means**2) - mean**2)
        assert stack.log_predictive_density(rows, y) == pytest.approx(np.log(weights @ densities))

    # A light network gives at least 40 of its draws, whose variances differ with their noise.
    errors = []
    for weight, member in zip(weights[:2], stack.estimators_, strict=False):
        f = np.concatenate(member.predict_draws(rows))
        noise = member.datatree_["posterior"]["noise"].to_numpy().reshape(-1, 1) * Y.std()
        errors.append(weight * (np.square(f - f.mean(axis=0)) + noise**2).std(axis=0) / 40**0.5)
    assert (np.abs(sd**2 - whole_sd**2) < LIMIT * np.hypot(*errors)).all()
    lower, upper = stack.predict_interval(rows[:1], 0.8)[0]
    grid = np.linspace(lower, upper, 401)
    density = np.exp(stack.log_predictive_density(rows[:1].repeat(401, axis=0), grid))
    assert np.trapezoid(density, grid) == pytest.approx(0.8, abs=1e-4)


def test_the_spread_stretches_every_prediction_about_its_mean(stack):
    narrow, rows = copy.copy(stack), X_NEW[:5]
    narrow.spread_ = 0.8
    mean, sd = stack.predict(rows, return_std=True)
    assert np.allclose(narrow.predict(rows, return_std=True), (mean, 0.8 * sd))
    ends = stack.predict_interval(rows) - mean[:, None]
    assert narrow.predict_interval(rows) - mean[:, None] == pytest.approx(0.8 * ends)
    draws = stack.predict_draws(rows)
    assert np.array_equal(narrow.predict_draws(rows), draws)  # it says nothing of the mean


def test_the_draws_are_one_chain_from_the_mixture(stack):
    draws = stack.predict_draws(X_NEW[:20])
    assert draws.shape == (1, 2000, 20)
    assert draws[..., 3] == pytest.approx(stack.predict_draws(X_NEW[3:4])[..., 0])
    error = draws[0].std(axis=0) / np.sqrt(400)  # the process has only so many distinct draws
    assert (np.abs(draws[0].mean(axis=0) - stack.predict(X_NEW[:20])) < LIMIT * error).all()
    lower, upper = stack.predict_interval(X_NEW[:20], of="mean").T
    assert np.mean((lower < draws) & (draws < upper)) == pytest.approx(0.9, abs=0.03)


def forecasts(member, X=X, y=Y):
    folds = Folds.of(0, Rows(X, y), NORMAL)
    return folds, *forecast_unseen(member.fit(X, y).posterior_, None, Rows(X, y), folds)


def test_the_closed_form_folds_equal_refits():
    fixed = {"length_scale": 0.5, "amplitude": 40.0, "noise": 3.0, "scale": False}
    member = TruncatedGPRegressor(method="exact", **fixed, **QUIET)
    folds, found, _ = forecasts(member)
    for fold in range(5):
        held = folds.fold_of == fold
        mean, sd = clone(member).fit(X[~held], Y[~held]).predict(X[held], return_std=True)
        assert found.mean()[held] == pytest.approx(mean, abs=1e-5)
        assert found.sd()[held] == pytest.approx(sd, abs=1e-5)


def test_psis_is_used_where_pareto_k_allows_and_agrees_with_folds(monkeypatch):
    member = network(4, variation=2, gain=2, warmup=150, draws=500)
    _, smoothed, how = forecasts(member)
    assert how == "PSIS-LOO"
    assert smoothed.log_density(Y).sum() == pytest.approx(member.loo().elpd, abs=0.3)
    monkeypatch.setattr(leave_one_out, "_MOST_UNRELIABLE_FOR_FOLDS", -1)
    _, folded, how = forecasts(member)
    assert how == "5 folds, with short chains"
    gaps = folded.log_density(Y) - smoothed.log_density(Y)
    assert abs(gaps.mean()) < LIMIT * stats.sem(gaps)


def test_on_a_long_table_one_run_forecasts_every_fold_without_seeing_any(monkeypatch):
    # Wide enough to have one mode, and with enough draws to compare the means closely.
    member = network(16, variation=2, gain=2, warmup=150, draws=500)
    monkeypatch.setattr(network_folds, "_DRAWS", 200)
    monkeypatch.setattr("pystan_mix.core.held_out.MOST_SCORED", 25)
    monkeypatch.setattr(leave_one_out, "_MOST_UNRELIABLE_FOR_FOLDS", -1)
    seen, advance = [], Direct.advance

    def watched(sampler, *arguments):
        seen.append(sampler.network.y)
        return advance(sampler, *arguments)

    monkeypatch.setattr(Direct, "advance", watched)
    folds, found, how = forecasts(member)
    spare = member.posterior_.target.apply(Y[folds.spare])
    assert [np.array_equal(y, spare) for y in seen if len(y) < len(Y)] == [True] * member.chains
    assert how == "5 folds, with short chains on the rows in no fold"
    expected = clone(member).fit(X[folds.spare], Y[folds.spare]).predict(X[folds.scored])
    assert np.corrcoef(found.mean(), expected)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("chains", "most_rows", "expected"), [(1, 120, 1), (3, 120, 3), (5, 120, 4), (4, 119, 2)]
)
def test_a_fold_pools_as_many_chains_as_the_member_unless_that_is_costly(
    monkeypatch, chains, most_rows, expected
):
    monkeypatch.setattr(leave_one_out, "_MOST_UNRELIABLE_FOR_FOLDS", -1)
    for module in (held_out, network_folds):
        monkeypatch.setattr(module, "MOST_SCORED", most_rows)
    _, found, _ = forecasts(network(2, chains=chains, warmup=10, draws=10))
    assert found.parts[0].f[0].shape == (most_rows, expected)


def test_a_member_that_memorises_noise_is_sent_to_folds_and_found_out():
    rng = np.random.default_rng(0)
    inputs, y = rng.uniform(-1, 1, (40, 4)), rng.normal(size=40)
    members = [network(32, "tanh", 20, 20, 0.05, warmup=100, draws=100, max_depth=8), "gp"]
    model = StackedRegressor(members, **QUIET).fit(inputs, y)
    assert model.estimators_[0].score(inputs, y) > 0.95
    validation = model.datatree_["validation"]
    assert "folds" in validation["method"].values[0]
    assert np.corrcoef(validation["mean"][0], y)[0, 1] < 0.5
    assert model.weights_[0] < 0.3


@pytest.mark.parametrize(("repeated", "grouped"), [(10, False), (100, True)])
def test_copies_share_a_fold_when_they_are_most_of_the_table(repeated, grouped):
    rows = np.r_[np.arange(120), np.arange(repeated)]
    folds = Folds.of(0, Rows(X[rows], Y[rows]), NORMAL)
    assert len(folds.scored) == (120 if grouped else 130)
    assert np.array_equal(folds.fold_of[:repeated], folds.fold_of[120:]) == grouped


def test_a_long_table_is_scored_on_a_sample(monkeypatch):
    monkeypatch.setattr(held_out, "MOST_SCORED", 30)
    model = StackedRegressor(["gp", 2], warmup=20, draws=20, chains=2, **QUIET).fit(X, Y)
    scored, found = model.datatree_["observed_data"]["y"], model.datatree_["validation"]["mean"]
    assert found.shape == (3, 30)
    assert np.corrcoef(found[0], scored)[0, 1] > 0.8


def test_other_members_are_refitted_and_a_name_stays_text(tmp_path):
    table, y = mixed_table()
    members = [("<b>$x", quick("online")), quick("network", sampler="gibbs", warmup=3), "gp", "gp"]
    model = StackedRegressor(members, **QUIET).fit(table, y)
    assert list(model.datatree_["validation"]["method"][:2]) == ["5 folds, fitted anew"] * 2
    assert model.names_[2:] == ["Gaussian process", "Gaussian process (2)"]
    model.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert np.array_equal(loaded.predict(table), model.predict(table))
    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x" in page
    assert "<b>$x" not in page


def test_the_stack_has_converged_only_if_every_member_has():
    with pytest.warns(ConvergenceWarning, match="(?s)NOT converged.*In 'network of 2'"):
        model = StackedRegressor([2, "gp"], warmup=20, draws=20, **QUIET).fit(X, Y)
    assert model.diagnose().max_rhat == model.estimators_[0].diagnose().max_rhat
    alone = StackedRegressor(["gp"], **QUIET).fit(X, Y)
    assert (alone.diagnose().converged, alone.diagnose().max_rhat) == (True, None)
    assert alone.weights_ == pytest.approx([1])


def test_the_seed_and_not_the_number_of_jobs_decides_the_fit(monkeypatch):
    monkeypatch.setattr("pystan_mix.stack.recipe.PRICE", -np.inf)  # so that it has every member
    one, two = (
        StackedRegressor(family="normal", warmup=20, draws=20, chains=2, n_jobs=jobs, **QUIET).fit(
            X[:60], Y[:60]
        )
        for jobs in (1, 2)
    )
    assert one.names_[:2] == ["linear model", "mixed Gaussian process"]
    assert any("network" in name for name in one.names_)
    assert any("trees" in name for name in one.names_)
    assert np.array_equal(one.predict_draws(X), two.predict_draws(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": []}, r"estimators=\[\] is not allowed"),
        ({"estimators": "all"}, "estimators='all' is not allowed"),
        ({"estimators": [8, Ridge()]}, r"holds Ridge\(\)"),
        ({"estimators": [StackedRegressor()]}, "other than stacks"),
        ({"estimators": [0]}, "holds 0"),
        ({"estimators": [("a", 2), ("a", "gp")]}, "names 'a' twice"),
        ({"estimators": [2] * 51}, "limit of 50"),
        ({"estimators": [2, NetworkRegressor(sampler="best")]}, "sampler='best'"),
        ({"estimators": [2, TruncatedGPRegressor(noise=-1)]}, "noise=-1"),
        ({"spread": 0}, "spread=0"),
        ({"effort": 0}, "effort=0"),
        ({"draws": 0}, "draws=0"),
    ],
)
def test_bad_settings_are_refused_before_stan_starts(monkeypatch, settings, message):
    monkeypatch.delattr(Runner, "launch")
    with pytest.raises(ValueError, match=message):
        StackedRegressor(**settings).fit(X, Y)


@pytest.fixture
def table(tmp_path):
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.slow
def test_the_command_line_fits_compares_and_predicts(table, tmp_path):
    settings = ["--set", "estimators=[4, 'gp']", "--set", "warmup=30", "--set", "draws=30"]
    result = run_cli(
        "fit", table, "--target", "y", "--out", tmp_path / "out", "--model", "stack", *settings
    )
    assert result.returncode == 0, result.stderr
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["sampler"], summary["rows_used"], summary["converged"]) == ("stack", 120, False)
    assert list(summary["weights"]) == ["network of 4", "Gaussian process"]
    assert "Held out by" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert len(run_cli("predict", tmp_path / "out", table).stdout.splitlines()) == 121


@pytest.mark.slow
def test_an_interrupted_stack_keeps_its_finished_members(table, tmp_path, monkeypatch):
    def fit(out, resume=False, draws=20):
        model = StackedRegressor([2, "gp"], warmup=20, draws=draws, chains=2, **QUIET)
        run_fit(
            model, FitRequest(table, TableOptions(), "y", [], [], tmp_path / out, resume, False)
        )
        return load(tmp_path / out / "model.nc")

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    whole = fit("whole")
    with monkeypatch.context() as patched:
        patched.setattr(gp_fitting, "fit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit("parts")
    assert "1 member still to fit" in load(tmp_path / "parts/checkpoint.nc").diagnose().problems[0]
    monkeypatch.setattr(network_fitting, "fit", interrupt)
    assert np.array_equal(fit("parts", resume=True).predict_draws(X), whole.predict_draws(X))
    longer = fit("parts", resume=True, draws=30).estimators_[0].predict_draws(X)
    assert np.array_equal(longer[:, :20], whole.estimators_[0].predict_draws(X))
    assert longer.shape[1] == 30
