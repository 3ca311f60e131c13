"""A row for each family: its SciPy reference, from latent values f and named parameters p."""

import numpy as np
from scipy import integrate, stats
from scipy.special import expit, softmax

from pystan_mix.families.catalogue import FAMILIES


class Classes:
    """The part of a SciPy distribution that a table of class probabilities needs."""

    def __init__(self, table):
        self.table = np.asarray(table).T

    def logpmf(self, y):
        return stats.multinomial.logpmf(np.eye(self.table.shape[1])[y.astype(int)], 1, self.table)

    def cdf(self, y):
        return (self.table * (np.arange(self.table.shape[1]) <= y[:, None])).sum(axis=1)

    def sf(self, y):
        return 1 - self.cdf(y)

    def mean(self):
        return self.table @ np.arange(self.table.shape[1])

    def rvs(self, random_state):
        return random_state.multinomial(1, self.table).argmax(axis=1)


def noise_factor(f):
    return np.exp(f[1:].sum(axis=0))


def noise(f, p):
    return p["noise"] * noise_factor(f)


def gamma(f, p):
    shape = p["shape"] / noise_factor(f) ** 2
    return stats.gamma(shape, scale=np.exp(f[0]) / shape)


def ordered(f, p):
    cuts = np.cumsum([0, p["gap_1"], p["gap_2"]])
    below = stats.logistic.cdf((cuts - cuts.mean())[:, None], f[0])
    return Classes(np.diff(below, axis=0, prepend=0, append=1))


REFERENCES = {
    "normal": lambda f, p: stats.norm(f[0], noise(f, p)),
    "student_t": lambda f, p: stats.t(2 + p["extra_degrees"], f[0], noise(f, p)),
    "lognormal": lambda f, p: stats.lognorm(noise(f, p), scale=np.exp(f[0])),
    "gamma": gamma,
    "weibull": lambda f, p: stats.weibull_min(p["shape"] / noise_factor(f), scale=np.exp(f[0])),
    "poisson": lambda f, p: stats.poisson(np.exp(f[0])),
    "negative_binomial": lambda f, p: stats.nbinom(p["shape"], 1 / (1 + np.exp(f[0]) / p["shape"])),
    "bernoulli": lambda f, p: Classes([expit(-f[0]), expit(f[0])]),
    "categorical": lambda f, p: Classes(softmax(f, axis=0)),
    "ordinal": ordered,
}
CLASSES = {"bernoulli": 2, "categorical": 3, "ordinal": 4}
CASES = {name: kind(n_classes=CLASSES.get(name, 0)) for name, kind in FAMILIES.items()}
CASES |= {
    f"{name}, varying": kind(varying=True)
    for name, kind in FAMILIES.items()
    if "noise" in kind.accepts
}
# The ceiling is so low that the link bends for many rows.
WITH_CEILINGS = CASES | {
    f"{name}, bounded": kind(varying=True, most_noise=0.9)
    for name, kind in FAMILIES.items()
    if "noise" in kind.accepts
}


def bounded(family, f, p):
    """Return f with the log noise levelled off: by tanh, over the last 0.5 below its ceiling."""
    if family.most_noise is None:
        return f
    log_constant = family.noise_power * np.log(p[family.noise_parameter])
    excess = f[1] + log_constant - (np.log(family.most_noise) - 0.5)
    return np.array([f[0], np.where(excess > 0, f[1] - excess + np.tanh(2 * excess) / 2, f[1])])


def log_likelihood(family, y, f, p, censored=0):
    """Return each row's, by SciPy."""
    f = bounded(family, f, p)
    law = REFERENCES[family.name](f, p)
    if family.support.discrete:
        return law.logpmf(y)
    sides = censored + np.zeros(len(y), int)
    found = np.choose(sides + 1, [law.logcdf(y), law.logpdf(y), law.logsf(y)])
    for row in np.flatnonzero(np.isinf(found) & (sides != 0)):  # SciPy's tail has underflowed
        own = REFERENCES[family.name](f[:, row], p)
        ends = (y[row], np.inf) if sides[row] > 0 else (own.support()[0], y[row])
        found[row] = integrate.tanhsinh(own.logpdf, *ends, log=True).integral.real
    return found


def draw(family, rng, f, p):
    law = REFERENCES[family.name](bounded(family, f, p), p)
    return np.asarray(law.rvs(random_state=rng), float)


def random_rows(family, count, seed=0):
    """Return a generator, and latent values, parameters and y that it drew."""
    rng = np.random.default_rng(seed)
    f = rng.normal(size=(family.outputs, count))
    p = {each.name: each.centre * rng.lognormal(0, 0.5) for each in family.parameters}
    return rng, f, p, draw(family, rng, f, p)


def table(family, rows, seed=0):
    """Return X, y and the rest that `fit` takes, for a curve in one input and a line in another."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 2))
    f = np.array([np.sin(3 * X[:, 0]) + X[:, 1], X[:, 1], 0 * X[:, 1]])[: family.outputs]
    extras = {"exposure": rng.uniform(1, 4, rows)} if "exposure" in family.accepts else {}
    f = (2 if family.n_classes else 1) * f + np.log(extras.get("exposure", 1))
    p = {"noise": 0.3, "extra_degrees": 2.0, "shape": 4.0, "gap_1": 1.0, "gap_2": 2.0}
    return X, (y := draw(family, rng, f, p)), extras, log_likelihood(family, y, f, p)
