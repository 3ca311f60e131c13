import numpy as np
import pytest
from sklearn.base import clone

from pystan_mix import NetworkRegressor, TruncatedGPRegressor
from pystan_mix.gp import blocks as gp_blocks
from pystan_mix.tables.repeats import first_of_each, has_copies

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 3))
Y = X[:, 0] + RNG.normal(size=40)
LEVELS = RNG.integers(0, 4, (400, 2)).astype(float)
TWICE = np.tile(np.arange(40), 2)


@pytest.mark.parametrize(
    ("inputs", "y", "copied"),
    [
        (X, Y, False),
        (X[TWICE], Y[TWICE], True),
        (X[TWICE], Y[TWICE].round(), True),
        (X[TWICE], np.r_[Y, Y + 0.1], False),
        (LEVELS, RNG.integers(0, 3, 400).astype(float), False),
        (X[TWICE], np.r_[1.0, np.zeros(79)], False),  # a rare event agrees by chance
        (X[:, :0], Y.round(), False),
    ],
)
def test_repeats_are_copies_only_if_they_agree_beyond_chance(inputs, y, copied):
    assert has_copies(inputs, y) == copied


def test_the_two_zeros_are_one_number():
    assert list(first_of_each(np.array([[0.0], [1.0], [-0.0]]), np.ones(3))) == [0, 1]


def test_copies_do_not_teach_the_network_that_there_is_no_noise():
    rows = np.tile(np.arange(40), 4)
    model = NetworkRegressor(32, sampler="direct", chains=2, warmup=200, draws=100, max_depth=8)
    model.set_params(random_state=0, progress=False)

    def medians():
        posterior = model.fit(X[rows], Y[rows]).datatree_["posterior"]
        return float(posterior["noise"].median()), float(posterior["gain"].median())

    noise, gain = medians()
    assert 0.6 < noise < 1.1
    assert gain < 20
    assert "leaves out 120 exact repeats" in " ".join(model.diagnose().notes)
    model.set_params(repeats="keep")
    assert medians()[0] < 0.1
    assert "120 rows repeat" in " ".join(model.diagnose().notes)


def test_a_fixed_noise_counts_every_row():
    model = NetworkRegressor(2, noise=1.0, sampler="direct", warmup=5, draws=5, progress=False)
    assert model.fit(X[TWICE], Y[TWICE]).repeats_ == "keep"


@pytest.mark.parametrize("partition_rows", [20_000, 25])
def test_a_gp_of_copied_rows_is_the_gp_of_one_copy(partition_rows, monkeypatch):
    monkeypatch.setattr(gp_blocks, "PARTITION_ROWS", partition_rows)
    model = TruncatedGPRegressor(method="exact", draws=10, progress=False)
    once = clone(model).fit(X, Y)
    twice = clone(model).fit(X[TWICE], Y[TWICE])
    assert (once.repeats_, twice.repeats_) == ("keep", "once")
    np.testing.assert_allclose(twice.predict(X / 2, True), once.predict(X / 2, True), atol=1e-4)
    assert "leaves out 40 exact repeats" in " ".join(twice.diagnose().notes)
    kept = model.set_params(repeats="keep").fit(X[TWICE], Y[TWICE])
    assert "40 rows repeat" in " ".join(kept.diagnose().notes)
