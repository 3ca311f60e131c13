from dataclasses import replace

import numpy as np
import pytest

from pystan_mix import NetworkRegressor, load, theory

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.linspace(-1, 1, 6)[:, None]
Y = 0.5 * X[:, 0]
WEAK = {"n_neurons": 8, "variation": 0.1, "gain": 1.0, "noise": 2.0}


def fit(X=X, y=Y, **settings):
    short = {"sampler": "direct", "warmup": 100, "draws": 100, "scale": False}
    return NetworkRegressor(**short | settings, random_state=0, progress=False).fit(X, y)


def test_only_the_restricted_coupling_with_fixed_scalars_is_ever_proved():
    assert fit(**WEAK, restrict=0.01).audit(points=1, draws=100).verdict == "proved"
    unrestricted = fit(**WEAK).audit(points=2, draws=200)
    assert unrestricted.verdict == "no violation found"
    assert [each.verdict for each in unrestricted.curvatures] == ["holds", "holds"]
    assert all(
        each.upper < unrestricted.certificates.tight_bound for each in unrestricted.curvatures
    )
    assert "only the restricted coupling" in " ".join(unrestricted.unknown)
    learned = fit(y=8 * Y, **WEAK | {"noise": "learn"}, restrict=0.01).audit(points=1, draws=100)
    assert learned.verdict == "no violation found"
    assert "none covers the whole fit" in " ".join(learned.unknown)


def test_each_xi_has_the_scalars_and_the_rho_of_its_own_draw():
    model = fit(n_neurons=4)
    audit = model.audit(points=3, draws=60)
    assert len({check.noise for check in audit.inner}) == 3
    for check in audit.inner:
        scalars = {"variation": check.variation, "gain": check.gain, "noise": check.noise}
        assert check.noise in model.datatree_["posterior"]["noise"].values
        assert check.rho == theory.certified_rho(
            y_max=0.5, n_neurons=4, activation="tanh", **scalars
        )
        assert check.conditional_hessian < 0
    assert audit.certificates.rho == model.rho_


def test_a_rho_far_too_small_is_seen_to_violate():
    with pytest.warns(UserWarning, match="below the certified"):
        model = fit(y=np.cos(4 * Y) * 3, n_neurons=4, variation=2, gain=5, noise=0.5, rho=0.01)
    audit = model.audit(points=1, draws=100)
    assert audit.verdict == "violated"
    assert audit.inner[0].conditional_hessian > 0
    assert "NOT log-concave" in str(audit)


def test_a_spent_budget_says_what_is_undecided(tmp_path):
    model = fit(**WEAK)
    audit = model.audit(max_time=0.001)
    assert audit.curvatures == ()
    assert "left 4 of 4 values of ξ untried" in " ".join(audit.unknown)
    assert "Nothing was measured" in str(audit).splitlines()[0]
    full = model.audit(points=1, draws=50)
    model.save(tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").audit_ == full


def test_an_audit_that_could_find_nothing_says_so_in_its_first_line():
    audit = fit(**WEAK).audit(points=1, draws=200)
    (check,), (curvature,) = audit.inner, audit.curvatures
    unmixed = replace(audit, inner=(replace(check, mixing=replace(check.mixing, rhat=1.5)),))
    undecided = replace(audit, curvatures=(replace(curvature, upper=2.0, verdict="undecided"),))
    assert not audit.caution
    assert "did not mix" in str(unmixed).splitlines()[0]
    assert "undecided" in str(undecided).splitlines()[0]


def test_a_run_shorter_than_its_relaxation_time_does_not_claim_to_measure_it():
    model = fit(**WEAK, sampler="gibbs", rho=1e4, warmup=20, draws=20)
    assert "too short to measure" in " ".join(model.audit(max_time=0.001).observed)


def test_the_observed_relaxation_time_is_near_the_predicted_one():
    settings = {"sampler": "gibbs", "chains": 16, "draws": 300, "rho": 20.0, "overrelaxation": 0}
    outer = fit(**WEAK | settings | {"n_neurons": 2}).audit(max_time=0.001).outer
    assert outer.predicted_relaxation == pytest.approx(1 + 20 * 6 / 6)
    assert 0.5 < outer.observed_relaxation / outer.predicted_relaxation < 2
