"""The model that a formula states, with priors that have seen no y, and an estimator for one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pystan_mix import TruncatedGPRegressor
from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import Scaled
from pystan_mix.families.normal import NORMAL
from pystan_mix.formula.completion import uses_of
from pystan_mix.formula.parsing import parse
from pystan_mix.formula.statement import Structure
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.tables import Encoder
from pystan_mix.tables.target_scale import TargetScale
from pystan_mix.terms.catalogue import stated_model
from pystan_mix.terms.line import Line


class Stated(NamedTuple):
    """A model, its training rows, and their encoder."""

    model: Model
    rows: Rows
    encoder: Encoder

    def term(self, kind):
        """Return the last term of that kind."""
        return [term for term in self.model.terms[0] if term.kind == kind][-1]

    def at(self, table):
        """Return another table's encoded rows."""
        return Rows.of(table).encoded(self.encoder)

    def laplace(self, y, values=None, weights=None):
        """Return the approximation at its mode, by default at the medians of the scalars."""
        rows = replace(self.rows, y=np.asarray(y, float), weights=weights)
        model = self.model
        values = model.priors.centre if values is None else values
        return Laplace.start(model.likelihood(rows), model.design(rows), values).at_mode()


def stated(text, table, family=NORMAL):
    """Return a formula's terms, and a standard normal intercept in each function."""
    names = list(table.columns)
    formula = parse(text, names)
    encoder = Encoder.fit(table, "box", uses_of(formula, Structure(), names))
    y_of_unit_size = 1 + 2 * (np.arange(len(table)) % 2.0)
    rows = Rows(table, y_of_unit_size).encoded(encoder)
    model = stated_model(family, Scaled(encoder, TargetScale("y"), rows, formula))
    intercept = Line(np.zeros(0), np.ones(0), np.ones(1))
    terms = tuple((intercept, *own) for own in model.terms)
    return Stated(replace(model, family=family, terms=terms), rows, encoder)


def regressor(formula=None, **settings):
    """Return a Gaussian process, which is in closed form unless the settings say otherwise."""
    usual = {"method": "exact", "family": "normal", "random_state": 0, "n_jobs": 1}
    return TruncatedGPRegressor(formula=formula, progress=False, **usual | settings)
