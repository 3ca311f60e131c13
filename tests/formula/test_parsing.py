"""Formulas as people type them. Any text gives a formula that can be written out, or an error."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pystan_mix.formula.expressions import evaluated
from pystan_mix.formula.parsing import parse, sides_of
from pystan_mix.formula.statement import Formula

ODD = [
    "body mass",
    "km/h",
    "größe",
    "年齢",
    "2nd",
    "_id",
    "a^b",
    "x~y",
    "True",
    "m²",
    "log(a)",
    "it's",
]
COLUMNS = ["a", "b", "c", "g", "h", "date", "Sepal.Length", "s", "f", *ODD]
# What is typed, and how it is written out.
READINGS = {
    "a + b + a:b + log(c)": "a + b + log(c) + a:b",
    "f(a, b)": "f(a, b)",
    "a + f(.)": "f(.) + a",
    "s(a) + s(b, by=g)": "s(a) + s(b, by=g)",
    "increasing(a) + decreasing(log(b))": "increasing(a) + decreasing(log(b))",
    "season(date, 'year') + season(a, 24)": 'season(date, "year") + season(a, 24)',
    "season(a, period=7.5, drifts=True)": "season(a, 7.5, drifts=True)",
    "season(a, 7, drifts=TRUE)": "season(a, 7, drifts=True)",
    "(1|g) + (1|h)": "(1 | g) + (1 | h)",
    "(a | g)": "(1 + a | g)",
    "(0 + a | g) + (b - 1 | h)": "(0 + a | g) + (0 + b | h)",
    "(1 | g/h)": "(1 | g) + (1 | g:h)",
    "(1 | g/h/c)": "(1 | g) + (1 | g:h) + (1 | g:h:c)",
    "(1 | factor(g))": "(1 | g)",
    "offset(log(a))": "offset(log(a))",
    "a*b": "a + b + a:b",
    "a*b*c": "a + b + c + a:b + a:c + b:c + a:b:c",
    "(a + b):c": "a:c + b:c",
    "a/b": "a + a:b",
    "(a + b)/c": "a + b + a:b:c",
    "(a + b + c)^2": "a + b + c + a:b + a:c + b:c",
    "(a + b)^999999999": "a + b + a:b",
    "season(a, 52.17857142857143)": "season(a, 52.17857143)",
    "a*b*c - a:b:c": "a + b + c + a:b + a:c + b:c",
    "a:b + b:a + a + a": "a + a:b",
    "I(a^2) + I(a**2)": "I(a**2)",
    "I(a / 1e3) + I(0.00001 * b)": "I(a / 1000) + I(1e-05 * b)",
    "C(a):b": "factor(a):b",
    "y ~ 1 + a": "a",
    "~ a\n  + b": "a + b",
    "y ~ 1": "1",
    "s + f + s(f)": "s + f + s(f)",
    "sepal.length + Body_Mass": "Sepal.Length + `body mass`",
    "größe + 年齢 + log(`km/h`)": "größe + 年齢 + log(`km/h`)",
}


@pytest.mark.parametrize("typed", READINGS)
def test_it_is_read_as_in_r_and_its_text_reads_the_same(typed):
    formula = parse(typed, COLUMNS)
    assert str(formula) == READINGS[typed]
    assert parse(str(formula), COLUMNS) == formula


def test_the_default_is_f_of_every_column():
    assert parse(None, COLUMNS) == parse("f(.)", COLUMNS)


@pytest.mark.parametrize("name", ODD)
def test_any_name_may_stand_in_backticks(name):
    formula = parse(f"f(`{name}`) + s(`{name}`) + (1 | `{name}`)", COLUMNS)
    assert formula.stated == [name]
    assert parse(str(formula), COLUMNS) == formula
    assert sides_of(f"`{name}` ~ a").target == name


ARITHMETIC = {
    "I(-a^2)": lambda a, b: -(a**2),
    "I((-a)^2)": lambda a, b: a**2,
    "I(a^-1)": lambda a, b: 1 / a,
    "I(2^a^b)": lambda a, b: 2**a**b,
    "I((2^a)^b)": lambda a, b: (2**a) ** b,
    "I(-a^2^b)": lambda a, b: -(a**2**b),
    "I(2^-a^b)": lambda a, b: 2 ** -(a**b),
    "I(a - b - 1)": lambda a, b: a - b - 1,
    "I(a / b * 2 + 1)": lambda a, b: a / b * 2 + 1,
    "sqrt(abs(a - b)^3)": lambda a, b: abs(a - b) ** 1.5,
    "log(a + 2.5e-1)": lambda a, b: np.log(a + 0.25),
}


@pytest.mark.parametrize("text", ARITHMETIC)
def test_arithmetic_is_pythons(text):
    columns = {"a": np.array([0.5, 3.0]), "b": np.array([1.5, 2.0])}
    for typed in (text, str(parse(text, COLUMNS))):
        ((variable,),) = parse(typed, COLUMNS).linear
        values = evaluated(variable.name, variable.tree, columns, 2)
        assert values == pytest.approx(ARITHMETIC[text](**columns))


# What is typed, and what its error must say.
REFUSALS = {
    "a + dat": "'dat'. Did you mean 'date'?",
    "(1 | school)": "no column 'school'",
    "poly(a, 2)": "no function 'poly'",
    "np.log(a)": "no function 'np.log'",
    "log(a, 2)": "log() takes one argument",
    "s(a, k=5)": "s() has no 'k'",
    "s()": "s() lacks its variable",
    "s(a):b": "s() is a whole term",
    "s(a, g, by=h)": "s() is given 'by' twice",
    "season(a)": "needs a period",
    "season(a, 0)": "needs a period",
    "season(date, 'decade')": "needs a period",
    "season(a, 7, drifts='no')": "drifts",
    "ar(a, by=log(b))": "must be a column",
    "f(log(a))": "f takes columns as they are",
    "y ~ .": "inside f(.)",
    "log(y) ~ a": "family='lognormal'",
    "a - 1": "always has an intercept",
    "0 + a": "always has an intercept",
    "a - b": "takes away b",
    "(a - b | g)": "'-' has no meaning",
    "a^2": "I(x**2)",
    "(1 || g)": "(1 | g) + (0 + x | g)",
    "(1 | log(g))": "Write a group term as",
    "(2 | g)": "2 reads no column",
    "a +": "ends too soon",
    "(a": "cannot be read",
    "`a": "not closed",
    "a b": "'b' was not expected",
    "a + ²": "cannot be read",
    "": "use None",
    "(" * 1000 + "a" + ")" * 1000: "cannot be read",
    "a + " * 2000: "the limit is 4,000",
    "*".join(["(a + b + c)"] * 9): "expands to over",
    "(a*b*c*g*h*date)^999999999": "expands to over",
}


@pytest.mark.parametrize("typed", REFUSALS, ids=lambda typed: typed[:30])
def test_an_error_names_the_fault(typed):
    with pytest.raises(ValueError, match=re.escape(REFUSALS[typed])):
        parse(typed, COLUMNS)


def assert_formula_or_refusal(text):
    try:
        formula = parse(text, COLUMNS)
    except ValueError as error:
        refusal = str(error)
    else:
        assert isinstance(formula, Formula)
        assert parse(str(formula), COLUMNS) == formula
        return
    assert re.search("formula|intercept|group term|f takes", refusal)


@settings(max_examples=200)
@given(st.text("abgsf I01.e²+-*/:^|~=,()[]{}`'\"\0é٣", max_size=12))
def test_any_text_gives_a_formula_or_a_value_error(text):
    assert_formula_or_refusal(text)


def random_term(rng, depth):
    """Return text that is mostly well formed, so that it gets past the syntax."""
    if depth == 0 or rng.random() < 0.25:
        return rng.choice([*"aaabbbggh10.", "`km/h`", "2.5", "1e-30", "'year'", "True", "a[b]"])
    shapes = ["{} + {}", "{} - {}", "{}:{}", "{}*{}", "{}/{}", "{}^{}", "({} | {})", "({})", "-{}"]
    shapes += ["I({})", "log({})", "C({})", "f({}, {})", "s({}, by={})", "season({}, {})"]
    shapes += ["ar({}, {})", "offset({})", "({})^2"]
    return rng.choice(shapes).format(random_term(rng, depth - 1), random_term(rng, depth - 1))


def test_so_does_any_mixture_of_its_own_words():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        assert_formula_or_refusal(random_term(rng, 3))
