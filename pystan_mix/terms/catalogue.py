"""The kinds of term, found by listing this folder: which a fit's rows ask for, and their saving."""

import pkgutil
from collections import Counter
from dataclasses import asdict, fields
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.draws import arrays
from pystan_mix.core.family import Family
from pystan_mix.core.job import Settings
from pystan_mix.core.model import Model, Terms
from pystan_mix.core.priors import Parameter
from pystan_mix.core.scaling import Scaled
from pystan_mix.core.term import KINDS, Request, Term

for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if _module.name != "catalogue":
        import_module(f"pystan_mix.terms.{_module.name}")


def stated_model(family: Family, scaled: Scaled) -> Model:
    """Return what the rows and the formula state, to which an estimator adds its flexible f."""
    encoder, target, rows, formula = scaled
    size = Model.of(family, target).size(rows)
    request = Request(family, rows, size, formula, encoder.codings)
    terms = [term for kind in sorted(KINDS) for term in KINDS[kind].asked_for(request)]
    # Sparse terms come last, and the widest first, which is the best order to eliminate them in.
    terms.sort(key=lambda term: (term.is_sparse, -term.width * term.is_sparse))
    of_functions = []
    for function in family.functions:
        own = terms if function.is_main else [term.beside_main(function) for term in terms]
        of_functions.append(tuple(term for term in own if term is not None))
    family = family.bounded_for(rows, target)
    return Model(family, target, tuple(of_functions), family.parameters)


def term_groups(terms: Terms) -> dict[str, xr.Dataset]:
    """Return each term's numbers, as groups of a DataTree."""
    groups = {}
    for term, name in _named(terms).items():
        variables = {}
        for field, value in _fields(term).items():
            if not _is_for_header(value):
                usual_dims = [f"{field}_{axis}" for axis in range(np.ndim(value))]
                variables[field] = term.dims.get(field, usual_dims), value
        if variables:
            groups[name] = xr.Dataset(variables)
    return groups


def term_header(terms: Terms) -> dict[str, Any]:
    """Return what `term_groups` leaves out, as JSON can hold it."""
    names = _named(terms)
    described: dict[str, dict[str, Any]] = {}
    for term, name in names.items():
        described[name] = {"kind": term.kind}
        for field, value in _fields(term).items():
            if _is_for_header(value):
                described[name][field] = asdict(value) if isinstance(value, Parameter) else value
    return {"terms": described, "functions": [[names[term] for term in own] for own in terms]}


def saved_terms(tree: xr.DataTree, header: Settings) -> Terms:
    """Undo `term_groups` and `term_header`."""
    terms = {}
    for name, described in header["terms"].items():
        values: dict[str, Any] = {
            field: Parameter(**value) if isinstance(value, dict) else value
            for field, value in described.items()
        }
        if name in tree.children:
            for field, array in arrays(tree, name).items():
                values[field] = array if array.ndim else array.item()
        terms[name] = KINDS[values.pop("kind")](**values)
    return tuple(tuple(terms[name] for name in names) for names in header["functions"])


def _named(terms: Terms) -> dict[Term, str]:
    """Name each distinct term by its kind, and by a number if it is not the first of that kind."""
    names = {}
    seen: Counter[str] = Counter()
    for term in dict.fromkeys(term for own in terms for term in own):
        names[term] = f"{term.kind}_{seen[term.kind]}" if seen[term.kind] else term.kind
        seen[term.kind] += 1
    return names


def _fields(term: Term) -> dict[str, Any]:
    return {field.name: getattr(term, field.name) for field in fields(term)}


def _is_for_header(value: Any) -> bool:
    return value is None or isinstance(value, str | list | Parameter)
