"""A model's formula expands as in R, and any text gives terms or a pointed error."""

import random

import numpy as np
import pytest

from thalweg.errors import InputError
from thalweg.formula.model_parser import expression_from_json, parse_model
from thalweg.tables.names import Names

COLUMNS = ["y", "a", "b", "c", "Sepal.Length", "my x"]


def parsed(text, columns=COLUMNS):
    return parse_model(text, columns, Names(columns).find)


def labels(terms):
    return " ".join(":".join(variable.name for variable in term) for term in terms)


@pytest.mark.parametrize(
    ("right", "terms", "intercept"),
    [
        ("a + b + a", "a b", True),
        ("a*b*c", "a b c a:b a:c b:c a:b:c", True),
        ("a:b + b:a + c", "c a:b", True),
        ("a:a", "a", True),
        ("(a + b):c", "a:c b:c", True),
        ("a + b:c*a", "a b:c b:c:a", True),
        ("(a + b + c)^2 - a:b", "a b c a:c b:c", True),
        ("a*b - a", "b a:b", True),
        ("a - b + b", "a b", True),
        ("a + b - (a + c)", "b", True),
        ("a - 1", "a", False),
        ("0 + a", "a", False),
        ("-1 + a", "a", False),
        ("a + -1", "a", False),
        ("a + 0 + 1", "a", True),
        ("a - 0", "a", True),
        ("1", "", True),
        (". - c - Sepal.Length", "a b my x", True),
        ("log(a) + log( a ) + log(`a`) + I(b^2)", "log(a) I(b^2)", True),
        ("np.log(a) + I(a) + a", "np.log(a) a", True),
        ("`my x` + sepal.length", "my x Sepal.Length", True),
        (". + C(a) + text(b) + offset(log(c)) | `my x`", "Sepal.Length C(a) text(b)", True),
    ],
)
def test_terms_expand_as_in_r(right, terms, intercept):
    formula = parsed(f"y ~ {right}")
    assert (labels(formula.terms), formula.intercept) == (terms, intercept)


def test_the_parts_of_a_formula():
    formula = parsed("log(y/a) ~ C(b, base='x + 1') + bs(c, 7) + offset(2*c) | b:c + `my x`")
    assert (formula.response.name, formula.response.columns) == ("log(y/a)", ["y", "a"])
    assert [term[0].setting for term in formula.terms] == ["x + 1", 7]
    assert labels(formula.fixed_effects) == "my x b:c"
    assert formula.offsets[0].expression.evaluate({"c": np.array([1.0, 4])}).tolist() == [2, 8]


def test_a_column_comes_before_a_constant_of_its_name():
    for columns, value in [(["y", "a", "e"], 6), (["y", "a", "E"], 2 * np.e)]:
        saved = parsed("y ~ I(a*e)", columns).terms[0][0].expression.to_json()
        assert expression_from_json(saved).evaluate({"a": 2.0, "e": 3.0}) == value


@pytest.mark.parametrize(
    ("text", "said", "marked"),
    [
        ("y = a", "needs a '~'", "y"),
        ("y ~ a +", "the formula ends", ""),
        ("y ~ a + d", "no column 'd'", "d"),
        ("y ~ a b", "operator such as + is missing", "b"),
        ("y ~ a^2", "I(x^2)", "^"),
        ("y ~ a/b", "I(a/b)", "/"),
        ("y ~ a > 3", "inside I()", ">"),
        ("y ~ 2*a", "must be 0 or 1", "2"),
        ("y ~ (a + b", "never closed", "("),
        ("y ~ lgo(a)", "unknown function", "lgo"),
        ("y ~ I(a == 'b')", "numbers, and no text", "'b'"),
        ("y ~ I(a > 0 & b > 0)", "multiply them", "&"),
        ("y ~ relevel(a, ref=1)", "base=", "relevel"),
        ("C(y) ~ a", "--classify", "C"),
        ("y ~ factor(a)", "Did you mean C()", "factor"),
        ("y ~ bs(a, knots=3)", "only the setting df=", "knots"),
        ("y ~ bs(a, df=2)", "from 3 to", "2"),
        ("y ~ log(bs(a))", "can't be part of an expression", "bs"),
        ("y ~ text(a):b", "can't be part of an interaction", "text"),
        ("y ~ a - offset(b)", "offset(-x)", "offset"),
        ("y ~ a | bs(b)", "goes before the '|'", "bs"),
        ("y ~ a | b | c", "unexpected '|'", "| c"),
        ("y ~ a + y", "both sides", "y"),
        ("y ~ I(2)", "uses no column", "I"),
        ("y ~ __import__('os')", "unknown function", "__import__"),
    ],
)
def test_a_mistake_is_pointed_at(text, said, marked):
    with pytest.raises(InputError) as error:
        parsed(text)
    problem, shown, mark = str(error.value).split("\n")
    assert said in problem and shown[mark.index("^") :].startswith(marked)


@pytest.mark.parametrize(
    "right", [".^5", "*".join(f"x{at}" for at in range(40)), "(" * 5000, "I" + "(" * 5000, "x1+" * 50_000]
)
def test_a_formula_past_a_limit_is_refused(right):
    with pytest.raises(InputError, match="limit|deeper|at most"):
        parsed(f"y ~ {right}", ["y", *(f"x{at}" for at in range(60))])


def test_random_text_gives_terms_or_an_input_error():
    pieces = [
        *"abc.+-*:^()~|,=01`'\" ",
        *"++:ab)2²é",
        "C(",
        "bs(",
        "text(",
        "offset(",
        "I(",
        "log(",
        "df=",
        "base=",
        "1e999",
    ]
    rng, accepted = random.Random(0), 0
    for _ in range(6000):
        text = rng.choice(["y ~ ", "y ~ a", "log(y) ~ ", ""]) + "".join(
            rng.choices(pieces, k=rng.randint(1, 7))
        )
        try:
            formula = parsed(text)
        except InputError:
            continue
        accepted += 1
        for variable in formula.variables:
            assert set(variable.expression.columns) <= set(COLUMNS)
            assert expression_from_json(variable.expression.to_json()) == variable.expression
    assert accepted > 50


def test_a_column_that_is_named_as_a_number_is_not_that_number():
    assert labels(parsed("y ~ I(2*a*`2`) + I(2*a*2)", ["y", "a", "2"]).terms) == "I(2*a*`2`) I(2*a*2)"
