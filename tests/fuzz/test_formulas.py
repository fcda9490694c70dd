"""Formulas mean what independent parsers say, and garbled ones are fitted or refused."""

import numpy as np
import patsy
import polars as pl
import pytest
from fuzzing import fuzz, garbled

import thalweg as tw
from thalweg.formula.model_parser import parse_model
from thalweg.formula.tape import constant

AT = np.arange(30)
TABLE = pl.DataFrame(
    {"y": 2 + np.sin(AT), "x": AT / 7 + 1, "z": [None, *np.cos(AT[1:])], "flag": AT % 4 == 0, "n": AT % 3}
    | {"g": ["a", "b", None] * 10, "same": ["u"] * 30, "note": ["good day", "bad day", ""] * 10}
)
SIGNS = [*"+-*/^()~|:.,=<`' 0129é²", "1e308", "1e-320", "-x"]


def joined(random, operands, operators, depth=2):
    """Operands with operators between them, some of them in brackets."""
    parts = []
    for _ in range(random.randint(1, 4)):
        nested = depth and random.random() < 0.3
        operand = f"({joined(random, operands, operators, depth - 1)})" if nested else random.choice(operands)
        parts += [random.choice(operators), operand]
    return "".join(parts[1:])


def test_precedence_is_pythons():
    def check(text):
        try:
            expected = eval(text.replace("^", "**").replace("2.²", "(2.**2)"))
        except (ArithmeticError, TypeError):
            return
        cut_short = np.isnan(constant(text)) and {"<", ">"} & set(text)  # Python may skip a chain's end
        if not (isinstance(expected, complex) or cut_short):
            assert constant(text) == pytest.approx(float(expected), rel=1e-9, abs=1e-12)

    operands, operators = ["2.", ".5", "-3.", "1e0", "+-1.5", "2.²"], ["+", "-", "*", "/", "^", "<", ">="]
    assert fuzz(500, lambda random: joined(random, operands, operators), check) > 300


def test_terms_are_patsys():
    def check(text):
        ours, theirs = parse_model(f"y ~ {text}"), patsy.ModelDesc.from_formula(text.replace("^", "**"))
        expected = {frozenset(each.code for each in term.factors) for term in theirs.rhs_termlist}
        assert {frozenset(each.name for each in term) for term in ours.terms} | {frozenset()} == expected

    operands = [*"abcd", "log(a)", "C(b)", "(a+c+d)^2"]
    assert fuzz(200, lambda random: joined(random, operands, "++-*:"), check) >= 200


def test_a_garbled_model_predicts_its_own_rows_as_its_saved_copy_does(tmp_path):
    names = [*TABLE.columns[1:], "."]
    terms = [
        *names,
        "bs(z)",
        "bs(n, 9)",
        "C(n, base=1)",
        "C(z > 0)",
        "log(x)",
        "I(1/x^99)",
        "I(0*x)",
        "bs(flag)",
    ]

    def make(random):
        text = random.choice(["y", "log(y)", "I(y*n)"]) + " ~ " + joined(random, terms, "+++*:-", 0)
        text += random.choice(["", "", " - 1", " + text(note)", " + offset(x)", " | g", " | g:n + flag"])
        return garbled(random, text, SIGNS) if random.random() < 0.4 else text

    def check(text):
        model = tw.Regressor(formula=text).fit(TABLE)
        model.summary(), model.save(tmp_path / "model.json")
        try:
            loaded, fitted = tw.load(tmp_path / "model.json"), model.predict(TABLE)
        except tw.InputError as error:
            raise AssertionError(error) from None
        assert np.isfinite(fitted).all() and (loaded.predict(TABLE) == fitted).all()

    assert fuzz(25, make, check)


def test_a_garbled_curve():
    curves = ["y ~ a*exp(-k*x) + c", "log(y) ~ a*x^2/(b + x)", "y/x ~ where(x < 2, a, b*sin(w*x))"]

    def check(text):
        fit = tw.curve_fit(text, data=TABLE.select("x", "y"), max_iter=50)
        fit.summary(), fit.band({"x": [1.5]})
        assert not fit.success or np.isfinite(fit.x).all()

    assert fuzz(50, lambda random: garbled(random, random.choice(curves), [*SIGNS, *"xya"]), check)
