"""A row for each family: its SciPy reference, from latent values f and named parameters p."""

import numpy as np
from scipy import integrate, stats
from scipy.special import expit, softmax

from pystan_mix.core.family import COUNTS
from pystan_mix.families.catalogue import FAMILIES
from pystan_mix.families.zeros import WithZeros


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


class WithAtoms:
    """The same of a law that has only a share of the whole. The rest is at some values."""

    def __init__(self, law, atoms):
        self.law = law
        self.atoms = atoms
        self.share = 1 - sum(atoms.values())

    def logpdf(self, y):
        is_atom = np.isin(y, list(self.atoms))
        inner = self.law.logpdf(np.where(is_atom, 0.5, y)) + np.log(self.share)
        own = self.law.at(y) if isinstance(self.law, WithAtoms) else 0
        with np.errstate(divide="ignore"):
            return np.where(is_atom, np.log(self.at(y) + self.share * own), inner)

    def at(self, y):
        return sum(chance * (y == value) for value, chance in self.atoms.items())

    def logpmf(self, y):
        return np.logaddexp(
            np.log(self.share) + self.law.logpmf(y),
            np.where(y == 0, np.log(self.atoms[0]), -np.inf),
        )

    def cdf(self, y):
        at_atoms = sum(chance * (value <= y) for value, chance in self.atoms.items())
        return self.share * self.law.cdf(y) + at_atoms

    def sf(self, y):
        at_atoms = sum(chance * (value > y) for value, chance in self.atoms.items())
        return self.share * self.law.sf(y) + at_atoms

    def logcdf(self, y):
        return np.log(self.cdf(y))

    def logsf(self, y):
        """Only a hurdle is censored, and it has no atom above any y."""
        with np.errstate(divide="ignore"):
            return np.log(self.share) + np.log(self.law.sf(y))

    def moment(self, order):
        at_atoms = sum(chance * value**order for value, chance in self.atoms.items())
        own = self.law.mean() if order == 1 else self.law.std() ** 2 + self.law.mean() ** 2
        return self.share * own + at_atoms

    def mean(self):
        return self.moment(1)

    def std(self):
        return np.sqrt(self.moment(2) - self.mean() ** 2)

    def ppf(self, q):
        own = (q - self.atoms[0]) / self.share
        inner = self.law.ppf(np.clip(own, 1e-300, 1))
        return np.where(own <= 0, 0, np.where(own >= 1, 1, inner))

    def interval(self, level):
        return self.ppf((1 - level) / 2), self.ppf((1 + level) / 2)

    def rvs(self, random_state):
        return self.ppf(random_state.random(len(self.share)))


def noise_factor(f):
    return np.exp(f[1:].sum(axis=0))


def noise(f, p):
    return p["noise"] * noise_factor(f)


def gamma(f, p):
    shape = p["shape"] / noise_factor(f) ** 2
    return stats.gamma(shape, scale=np.exp(f[0]) / shape)


def beta(f, p):
    precision = p["precision"] / noise_factor(f) ** 2
    law = stats.beta(precision * expit(f[0]), precision * expit(-f[0]))
    if "odds_of_0" not in p:
        return law
    odds_of_0 = p["odds_of_0"] * np.exp(-p["slope_of_ends"] * f[0])
    odds_of_1 = p["odds_of_1"] * np.exp(p["slope_of_ends"] * f[0])
    total = odds_of_0 + 1 + odds_of_1
    return WithAtoms(law, {0: odds_of_0 / total, 1: odds_of_1 / total})


def beta_binomial(f, p):
    return stats.betabinom(p["trials"], p["precision"] * expit(f[0]), p["precision"] * expit(-f[0]))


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
    "beta": beta,
    "binomial": lambda f, p: stats.binom(p["trials"], expit(f[0])),
    "beta_binomial": beta_binomial,
}
CLASSES = {"bernoulli": 2, "categorical": 3, "ordinal": 4}
CASES = {name: kind(n_classes=CLASSES.get(name, 0)) for name, kind in FAMILIES.items()}
CASES |= {
    f"{name}, varying": kind(varying=True)
    for name, kind in FAMILIES.items()
    if "noise" in kind.accepts
}
CASES["beta with ends"] = FAMILIES["beta"](ends=True)
CASES["beta with ends, varying"] = FAMILIES["beta"](varying=True, ends=True)
CASES |= {
    f"{name} with zeros": WithZeros.of(kind())
    for name, kind in FAMILIES.items()
    if "zeros" in kind.accepts
}
CASES["beta with ends and zeros"] = WithZeros.of(CASES["beta with ends"])
CASES["gamma with zeros, varying"] = WithZeros.of(CASES["gamma, varying"])
# The ceiling is so low that the link bends for many rows.
WITH_CEILINGS = CASES | {
    f"{name}, bounded": kind(varying=True, most_noise=0.9)
    for name, kind in FAMILIES.items()
    if "noise" in kind.accepts
}
WITH_CEILINGS["gamma with zeros, bounded"] = WithZeros.of(WITH_CEILINGS["gamma, bounded"])


def reference(family, f, p):
    """Return SciPy's law of each row."""
    if family.zeros:
        return WithAtoms(reference(family.plain, f[:-1], p), {0: expit(f[-1])})
    return REFERENCES[family.name](bounded(family, f, p), p)


def bounded(family, f, p):
    """Return f with the log noise levelled off: by tanh, over the last 0.5 below its ceiling."""
    if family.most_noise is None:
        return f
    log_constant = family.noise_power * np.log(p[family.noise_parameter])
    excess = f[1] + log_constant - (np.log(family.most_noise) - 0.5)
    return np.array([f[0], np.where(excess > 0, f[1] - excess + np.tanh(2 * excess) / 2, f[1])])


def log_likelihood(family, y, f, p, censored=0):
    """Return each row's, by SciPy."""
    law = reference(family, f, p)
    if family.support.discrete:
        return law.logpmf(y)
    if "censored" not in family.accepts:
        return law.logpdf(y)
    sides = censored + np.zeros(len(y), int)
    found = np.choose(sides + 1, [law.logcdf(y), law.logpdf(y), law.logsf(y)])
    for row in np.flatnonzero(np.isinf(found) & (sides != 0)):  # SciPy's tail has underflowed
        own = reference(family, f[:, row], p)
        ends = (y[row], np.inf) if sides[row] > 0 else (family.support.lowest, y[row])
        found[row] = integrate.tanhsinh(own.logpdf, *ends, log=True).integral.real
    return found


def draw(family, rng, f, p):
    y = np.asarray(reference(family, f, p).rvs(random_state=rng), float)
    if family.name == "beta" and 1 not in family.support.atoms:  # rounding can reach an end
        y = np.where(y == 1, 1 - 1e-16, y)
    return y


def random_rows(family, count, seed=0):
    """Return a generator, and latent values, parameters and y that it drew."""
    rng = np.random.default_rng(seed)
    f = rng.normal(size=(family.outputs, count))
    p = {each.name: each.centre * rng.lognormal(0, 0.5) for each in family.parameters}
    if "trials" in family.accepts:
        p["trials"] = rng.choice([1, 5, 30, 400], count)
    return rng, f, p, draw(family, rng, f, p)


def table(family, rows, seed=0):
    """Return X, y and the rest that `fit` takes, for a curve in one input and a line in another."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 2))
    f = np.array([np.sin(3 * X[:, 0]) + X[:, 1], X[:, 1], 0 * X[:, 1]])[: family.outputs]
    extras = {"exposure": rng.uniform(1, 4, rows)} if family.support == COUNTS else {}
    if "trials" in family.accepts:
        extras["trials"] = rng.integers(1, 20, rows)
    f = (2 if family.n_classes else 1) * f
    f[0] += np.log(extras.get("exposure", 1))
    p = {"noise": 0.3, "extra_degrees": 2.0, "shape": 4.0, "gap_1": 1.0, "gap_2": 2.0}
    p |= {"precision": 12.0, "trials": extras.get("trials")}
    if 1 in family.support.atoms:
        p |= {"odds_of_0": 0.1, "odds_of_1": 0.1, "slope_of_ends": 1.0}
    return X, (y := draw(family, rng, f, p)), extras, log_likelihood(family, y, f, p)
