"""An exported folder runs under stock cmdstanpy, and has the fit's posterior."""

import json
import os
import shutil

import numpy as np
import pytest
from cmdstanpy import CmdStanModel

from pystan_mix import NetworkRegressor, StackedRegressor, TruncatedGPRegressor
from pystan_mix.engine.build import kernel_program, stan_folder
from pystan_mix.engine.toolchain import find_toolchain
from pystan_mix.gp.hermite_nuts import PROGRAM as GP_PROGRAM
from tests.network.exact import diamond_grid, network_values
from tests.support import LIMIT, standard_errors, z_scores

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (30, 1))
Y = np.sin(2 * X[:, 0]) + RNG.normal(0, 0.3, 30)
COUNTS = RNG.poisson(np.exp(1 + X[:, 0]))
RUN = {"chains": 2, "warmup": 400, "draws": 1500, "random_state": 0, "progress": False}


@pytest.fixture
def sampled(tmp_path, monkeypatch):
    """Export a fit, and return the draws of Stan's variables as (chain, draw, ...).

    stanc reads the exported sources, and the stock build of the same program saves compiling them.
    The manual's example compiles an export from nothing.
    """

    def sample(model, name, **options):
        model.to_stan(tmp_path, **options)
        program = GP_PROGRAM if name == "gp" else kernel_program(name, "stan")
        assert (tmp_path / "model.stan").read_bytes() == (
            stan_folder() / f"{name}.stan"
        ).read_bytes()
        executable = shutil.copy(program.executable(), tmp_path / "model")
        for variable, value in find_toolchain().environment().items():
            monkeypatch.setitem(os.environ, variable, value)
        stock = CmdStanModel(stan_file=tmp_path / "model.stan", exe_file=executable)
        assert stock.src_info()["parameters"]
        fit = stock.sample(
            data=str(tmp_path / "data.json"),
            inits=str(tmp_path / "inits.json"),
            chains=2,
            iter_sampling=1500,
            adapt_delta=0.9,
            seed=0,
            show_progress=False,
        )
        variables = fit.stan_variables().items()
        return {name: each.reshape(2, 1500, *each.shape[1:]) for name, each in variables}

    return sample


def assert_same_means(theirs, ours):
    assert np.abs(z_scores(theirs, ours.mean(axis=(0, 1)), standard_errors(ours))).max() < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "y", "names"),
    [
        (NetworkRegressor(3, **RUN), Y, ["variation", "gain", "noise"]),
        (
            NetworkRegressor(2, family="negative_binomial", **RUN),
            COUNTS,
            ["variation", "gain", "shape"],
        ),
        (TruncatedGPRegressor(**RUN), Y, ["amplitude", "noise"]),
        (
            TruncatedGPRegressor(family="gamma", **RUN),
            COUNTS,
            ["amplitude", "amplitude_1", "shape"],
        ),
    ],
    ids=["direct", "network_family", "gp", "gp_family"],
)
def test_the_learned_scalars_have_the_same_posterior(sampled, model, y, names, request):
    drawn = model.fit(X, y).datatree_["posterior"]
    ours = np.log(np.stack([drawn[name] for name in names], axis=-1))
    theirs = sampled(model, request.node.callspec.id)["log_scalars"]
    assert_same_means(theirs, ours)
    assert_same_means(np.square(theirs), np.square(ours))


@pytest.mark.slow
def test_the_conditional_is_the_one_that_quadrature_gives(sampled, tmp_path):
    fixed = {"variation": 1.5, "gain": 1.0, "noise": 1.0, "scale": False}
    model = NetworkRegressor(1, **fixed, **RUN).fit(X[:4], Y[:4])
    z = sampled(model, "conditional", conditional=True)["u"][:, :, 0, 0]
    data = json.loads((tmp_path / "data.json").read_text())
    nodes, shares = diamond_grid()
    design = np.c_[np.ones(4), X[:4]]
    misfit = np.square(Y[:4] - network_values(design, nodes[:, None], "tanh", 1.5, 1.0)).sum(axis=1)
    pull = nodes @ np.ravel(data["Xt_xi"]) - np.square(nodes @ design.T).sum(axis=1) / 2
    shares = shares * np.exp(model.rho_ * pull - misfit / 2)
    weights = z[..., :-1] / np.abs(z).sum(axis=-1, keepdims=True)
    assert np.abs(z_scores(weights, shares @ nodes / shares.sum())).max() < LIMIT


def test_a_stack_has_a_folder_for_each_member_and_no_file_is_replaced(tmp_path):
    model = StackedRegressor(["linear", "gp"], family="normal", random_state=0).fit(X, Y)
    model.to_stan(tmp_path)
    model.to_stan(tmp_path)
    members = json.loads((tmp_path / "weights.json").read_text())
    assert [each["weight"] for each in members.values()] == pytest.approx(model.weights_)
    data = json.loads((tmp_path / "member_0" / "data.json").read_text())
    assert sorted(data["y"]) == pytest.approx(np.sort((Y - Y.mean()) / Y.std()))
    assert isinstance(data["n"], int)
    (tmp_path / "member_1" / "model.stan").write_text("// my own changes")
    with pytest.raises(ValueError, match=r"model.stan exists.*Name a new folder"):
        model.to_stan(tmp_path)
    with pytest.raises(ValueError, match=r"no conditional w \| ξ"):
        model.to_stan(tmp_path / "other", conditional=True)
