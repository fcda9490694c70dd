"""Read a model's formula, in the notation of Wilkinson and Rogers (1973) as R has it.

Outside a call, `+ - : * ^` combine terms. Inside one they are arithmetic, which `parser` reads.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import product
from typing import Any, NamedTuple, NoReturn

from thalweg.errors import InputError
from thalweg.formula import parser
from thalweg.formula.composites import COMPARISONS
from thalweg.formula.expression import Expression
from thalweg.formula.parser import CONSTANTS, MAX_QUOTED, NAME, NUMBER, Formula, Token

MAX_TERMS = 100_000  # more than a table has columns, and still expanded within a second
MAX_ORDER = 16  # factors in one interaction
MAX_SPLINES = 4  # among them: each multiplies a row's entries by 4
MAX_BRACKETS = 50  # levels of brackets round terms: with an expression's own, within the recursion limit
SPECIALS = {"C": "base", "bs": "df", "text": "ngrams", "offset": None}
"""The functions that make a term, and the one setting that each takes."""
WHOLE_SETTINGS = {"df": (3, 1000), "ngrams": (1, 5)}
"""The least and the most that each may be."""
FROM_OTHER_LANGUAGES = {
    **dict.fromkeys(["factor", "as.factor", "i", "c"], "Did you mean C()?"),
    **dict.fromkeys(["ns", "s", "cr"], "Did you mean bs()?"),
    **dict.fromkeys(["ifelse", "if_else"], "Did you mean where()?"),
    **dict.fromkeys(["scale", "center", "standardize"], "For another unit, write I((x - 40)/10)"),
    **dict.fromkeys(["mean", "sd", "median"], "A term sees one row at a time, so write the number itself"),
    "poly": "Write bs(x) for a smooth curve, or x + I(x^2)",
    "relevel": 'Write C(city, base="Oslo")',
    "cut": "For bands, write C(floor(x/10)) or I(x > 25) + I(x > 65)",
    "cbind": "Write successes/trials ~ ..., with the logistic loss and the trials as weights",
}
"""What to say about a function of R or patsy."""

# Beside an expression's tokens: text in quotes, and R's names with dots, such as Sepal.Length.
_TOKEN = re.compile(
    r"""(?P<string>"[^"]*"|'[^']*')|(?!(?:np|numpy|math)\.)(?P<dotted>[^\W\d]\w*+(?:\.\w++)+)|"""
    + parser.TOKEN.pattern
)
_HINTS = {
    "/": "Write I(a/b) to divide, or a + a:b to nest b in a",
    "=": "A formula reads y ~ a + b",
    "|": "Fixed effects follow one '|', outside brackets. There are no random effects",
    "&": "For both of two conditions, multiply them: I((a > 0)*(b > 0))",
    "%": "Write a + a:b to nest b in a, or I(a - b*floor(a/b)) for a remainder",
    ",": "Join terms with +",
    "`": "A quoted name needs a backtick at each end",
    **dict.fromkeys(COMPARISONS, "A comparison goes inside I(), as in I(age > 65)"),
    **dict.fromkeys("[{", "A name with such signs goes in `backticks`"),
}

Find = Callable[[str], str]
"""Gives the column that a name stands for, or raises an `InputError`."""


@dataclass(frozen=True)
class Variable:
    """What a term multiplies: an expression as it is, or inside one of the `SPECIALS`."""

    function: str
    """One of `SPECIALS`, or empty."""
    expression: Expression
    setting: int | str | None = None
    name: str = field(default="", compare=False)
    place: int = field(default=0, compare=False)
    from_dot: bool = field(default=False, compare=False)


Interaction = tuple[Variable, ...]
"""A term: the product of its variables. The empty product is the intercept."""


@dataclass
class ModelFormula:
    """The parts of `response ~ terms + offsets | fixed effects`."""

    text: str
    response: Expression | None
    terms: list[Interaction]
    """Main effects first, then the interactions by their order, as R sorts them."""
    fixed_effects: list[Interaction]
    offsets: list[Variable]
    intercept: bool

    @property
    def computed_response(self) -> Expression | None:
        """The left side, unless it is a plain column."""
        return None if self.response is None or self.response.is_plain else self.response

    @property
    def variables(self) -> list[Variable]:
        """Those on the right of `~`, each once."""
        in_terms = (variable for term in self.terms + self.fixed_effects for variable in term)
        return list(dict.fromkeys([*in_terms, *self.offsets]))

    @property
    def columns(self) -> list[str]:
        """Those that the right side reads."""
        return list(dict.fromkeys(name for each in self.variables for name in each.expression.columns))

    @property
    def columns_read_as_text(self) -> list[str]:
        """Those that stand only in `text()`, in `C()` or after `|`, and so are never needed as numbers."""
        ordinary = [variable for term in self.terms for variable in term] + self.offsets
        numeric = [each for each in ordinary if each.function not in ("C", "text")]
        numeric += [each for each in self.variables if not each.expression.is_plain]
        needed = {name for variable in numeric for name in variable.expression.columns}
        return [name for name in self.columns if name not in needed]

    def refuse(self, problem: str, variable: Variable) -> NoReturn:
        """Raise the error for a mistake, with a mark under the variable."""
        Formula(self.text).refuse(problem, variable.place)


def parse_model(
    text: str,
    columns: Sequence[str] = (),
    find: Find = str,
    reserved: Collection[str] = (),
    find_response: Find | None = None,
) -> ModelFormula:
    """A model's formula for a table with these `columns`. A mistake is an `InputError` that points at it.

    `find` gives a name's column, and `find_response` does so on the left side, if that differs.
    `.` stands for the columns that are not `reserved`, on the left side, in a special or after `|`.
    """
    parser.check_length(text)
    without_dot = _ModelParser(text, columns, find, find_response or find, {})
    formula = without_dot.model()
    if not without_dot.has_dot:
        return formula
    taken = {*reserved, *([formula.response.name, *formula.response.columns] if formula.response else [])}
    taken.update(name for term in formula.fixed_effects for each in term for name in each.expression.columns)
    taken.update(without_dot.in_specials)
    named = set(formula.columns)
    rest = {name: name not in named for name in columns if name not in taken}
    return _ModelParser(text, columns, find, find_response or find, rest).model()


def expression_from_json(saved: Any) -> Expression:
    """What `Expression.to_json` gave. Its text is parsed again, and never run."""
    if isinstance(saved, str):
        return Expression.of_column(saved)
    text, bound = saved["text"], {name: str(column) for name, column in saved["columns"].items()}
    parser.check_length(text)
    reader = _ModelParser(text, list(bound), bound.__getitem__, bound.__getitem__, {})
    expression = reader.arithmetic()
    reader.finish()
    return expression


class _Terms(NamedTuple):
    """Terms in the order in which they were named, by their set of variables."""

    found: dict[frozenset[Variable], Interaction]
    intercept: bool | None = None
    """Whether a 1 or a 0 among them asked for an intercept, or against one."""

    @classmethod
    def of(cls, terms: Iterable[Interaction]) -> "_Terms":
        found: dict[frozenset[Variable], Interaction] = {}
        for term in terms:
            found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        return cls(found)

    def by_order(self) -> list[Interaction]:
        return sorted(self.found.values(), key=len)


class _ModelParser(parser.Parser):
    """A recursive-descent parser, whose methods return the terms that they have read.

    model       = [expression] "~" sum ["|" sum]
    sum         = ["+" | "-"] crossing {("+" | "-") crossing}
    crossing    = interaction {"*" interaction}
    interaction = power {":" power}
    power       = "0" | "1" | variable | ("." | "(" sum ")") ["^" number]
    variable    = name | special "(" expression ["," [name "="] value] ")" | name "(" arguments ")"
    """

    def __init__(
        self, text: str, columns: Sequence[str], find: Find, find_response: Find, dot: dict[str, bool]
    ) -> None:
        """`dot` has the columns that `.` stands for, and whether the formula names each in no other way."""
        super().__init__(text, _TOKEN)
        self.tokens = [each._replace(kind="name") if each.kind == "dotted" else each for each in self.tokens]
        self.text, self._all_tokens = text, self.tokens[:]
        self._columns, self._dot = set(columns), dot
        self._find, self._find_on_right = find_response, find
        self._bound: dict[str, str] = {}
        self._products = 0
        self.has_dot = self._in_fixed_effects = False
        self.in_specials: set[str] = set()

    def model(self) -> ModelFormula:
        if not any(token[:2] == ("sign", "~") for token in self.tokens):
            self.formula.refuse("a model's formula needs a '~', as in y ~ a + b", 0)
        if [token.text for token in self.tokens[-2:]] == ["(", "C"]:
            self.formula.refuse("the left side needs no C(). For classes, use a Classifier or --classify", 0)
        response = None if self.next_is("~") else self.arithmetic()
        if not self.accept("~"):
            self.unexpected(self.tokens[-1])
        self._find = self._find_on_right
        right = self.sum_of_terms(0)
        self._in_fixed_effects = self.accept("|") is not None
        fixed_effects = self.sum_of_terms(0).by_order() if self._in_fixed_effects else []
        self.finish()
        terms = right.by_order()
        for term in fixed_effects:
            for variable in term:
                if variable.function not in ("", "C"):
                    problem = f"a fixed effect is a category, so {variable.function}() goes before the '|'"
                    self.formula.refuse(problem, variable.place)
        for variable in (variable for term in terms + fixed_effects for variable in term):
            if variable.expression == response:
                self.formula.refuse(f"{variable.name!r} is on both sides of the '~'", variable.place)
        offsets = [term[0] for term in terms if term[0].function == "offset"]
        terms = [term for term in terms if term[0].function != "offset"]
        return ModelFormula(self.text, response, terms, fixed_effects, offsets, right.intercept is not False)

    def finish(self) -> None:
        if self.tokens[-1].kind != "end":
            self.unexpected(self.tokens[-1], "+")

    def sum_of_terms(self, depth: int) -> _Terms:
        if depth > MAX_BRACKETS:
            self.formula.refuse(f"the nesting is deeper than {MAX_BRACKETS} levels", self.tokens[-1].place)
        found: dict[frozenset[Variable], Interaction] = {}
        intercept, sign = None, self.accept("+", "-")
        while True:
            minus = sign is not None and sign.text == "-"
            if sign is not None and not minus and self.accept("-"):  # as in x + -1
                minus = True
            more = self.crossing(depth)
            for key, term in more.found.items():
                if not minus:
                    found.setdefault(key, term)
                elif term[0].function == "offset":
                    self.formula.refuse("to subtract an offset, write + offset(-x)", term[0].place)
                else:
                    found.pop(key, None)
            if more.intercept is not None:
                intercept = more.intercept != minus
            if not (sign := self.accept("+", "-")):
                return _Terms(found, intercept)

    def crossing(self, depth: int) -> _Terms:
        """a*b is a + b + a:b."""
        terms = self.interaction(depth)
        while sign := self.accept("*"):
            terms = self.crossed(terms, self.interaction(depth), sign)
        return terms

    def interaction(self, depth: int) -> _Terms:
        terms = self.power(depth)
        while sign := self.accept("^" if self.is_fixests_colon() else ":"):
            terms = self.multiplied(terms, self.power(depth), sign)
        return terms

    def is_fixests_colon(self) -> bool:
        """Among fixed effects, fixest writes a:b as a^b."""
        return self._in_fixed_effects and self.next_is("^") and self.tokens[-2].kind in ("name", "quoted")

    def power(self, depth: int) -> _Terms:
        """(a + b)^2 is (a + b)*(a + b)."""
        token = self.tokens[-1]
        if self.accept("("):
            terms = self.sum_of_terms(depth + 1)
            if not self.next_is(")") and self.tokens[-1].kind != "end":
                self.unexpected(self.tokens[-1], "+")
            self.close(token)
        elif self.accept("."):
            self.has_dot = True
            self.count_work(len(self._dot), token)
            terms = _Terms.of(
                (Variable("", Expression.of_column(name), None, name, token.place, unnamed),)
                for name, unnamed in self._dot.items()
            )
        elif token.kind == "number":
            if self.tokens.pop().text not in ("0", "1"):
                hint = "Write I(2*x) for arithmetic, and put a name that starts with a digit in `backticks`"
                self.formula.refuse(f"a number among terms must be 0 or 1. {hint}", token.place)
            return _Terms({}, token.text == "1")
        else:
            terms = _Terms.of([(self.variable(),)])
        if self.is_fixests_colon() or not (sign := self.accept("^")):
            return terms
        if len(terms.found) == 1 and token.text != ".":  # R would take x^2 for x, and say nothing
            self.formula.refuse("write I(x^2) for a power: among terms, ^ makes interactions", sign.place)
        result = terms
        for _ in range(1, min(self.whole_number("the exponent", 1, MAX_ORDER), len(terms.found))):
            result = self.crossed(result, terms, sign)
        return result

    def crossed(self, left: _Terms, right: _Terms, sign: Token) -> _Terms:
        parts = left, right, self.multiplied(left, right, sign)
        return _Terms.of(term for part in parts for term in part.found.values())

    def multiplied(self, left: _Terms, right: _Terms, sign: Token) -> _Terms:
        if left.intercept is not None or right.intercept is not None:
            self.formula.refuse("0 and 1 can't be part of an interaction", sign.place)
        for variable in (term[0] for side in (left, right) for term in side.found.values()):
            if variable.function in ("text", "offset"):
                self.formula.refuse(f"{variable.function}() can't be part of an interaction", variable.place)
        self.count_work(len(left.found) * len(right.found), sign)
        terms = _Terms.of(a + b for a, b in product(left.found.values(), right.found.values()))
        if any(len(key) > MAX_ORDER for key in terms.found):
            self.formula.refuse(f"an interaction may have at most {MAX_ORDER} factors", sign.place)
        if any(sum(each.function == "bs" for each in key) > MAX_SPLINES for key in terms.found):
            self.formula.refuse(f"an interaction may have at most {MAX_SPLINES} splines", sign.place)
        return terms

    def count_work(self, terms: int, sign: Token) -> None:
        """Refuse an expansion before it is made, since a short formula can have billions of terms."""
        self._products += terms
        if self._products > MAX_TERMS:
            self.formula.refuse(f"this expands to more than the limit of {MAX_TERMS:,} terms", sign.place)

    def variable(self) -> Variable:
        token = self.tokens[-1]
        if token.kind not in ("name", "quoted"):
            found = "the formula ends" if token.kind == "end" else f"found {token.text[:MAX_QUOTED]!r}"
            hint = ". A name is quoted with `backticks`" if token.kind == "string" else ""
            self.formula.refuse(f"expected a term, but {found}{hint}", token.place)
        if token.kind == "quoted" or self.tokens[-2][:2] != ("sign", "("):
            column = self.column(self.tokens.pop())
            return Variable("", Expression.of_column(column), None, column, token.place)
        if token.text not in SPECIALS:
            expression = self.captured(self.whole_call)
            return Variable("", expression, None, expression.name, token.place)
        first = len(self.tokens)
        _, bracket = self.tokens.pop(), self.tokens.pop()
        expression = self.arithmetic()
        setting = self.setting(token) if self.accept(",") else None
        self.close(bracket)
        if token.text == "text" and not expression.is_plain:
            self.formula.refuse("text() takes a column as it is", bracket.place + 1)
        if expression.is_plain or token.text == "offset":
            self.in_specials.update(expression.columns)
        return Variable(token.text, expression, setting, self.text_since(first), token.place)

    def setting(self, function: Token) -> int | str:
        """The value of the one setting that a special takes. Its name may be left out."""
        name, token = SPECIALS[function.text], self.tokens[-1]
        named = token.kind == "name" and self.tokens[-2][:2] == ("sign", "=")
        if name is None or (named and token.text != name):
            takes = "no setting" if name is None else f"only the setting {name}="
            self.formula.refuse(f"{function.text}() takes {takes}", token.place)
        if named:
            del self.tokens[-2:]
        if name in WHOLE_SETTINGS:
            return self.whole_number(name, *WHOLE_SETTINGS[name])
        minus, token = "-" if self.accept("-") else "", self.tokens.pop()
        if token.kind in ("sign", "end") or self.next_is("("):
            self.formula.refuse('expected a level, as in C(city, base="Oslo")', token.place)
        return minus + (token.text[1:-1] if token.kind == "string" else token.text)

    def whole_number(self, name: str, least: int, most: int) -> int:
        token = self.tokens.pop()
        if not (token.kind == "number" and token.text.isdigit() and least <= float(token.text) <= most):
            self.formula.refuse(f"{name} must be a whole number from {least} to {most:,}", token.place)
        return int(float(token.text))

    def arithmetic(self) -> Expression:
        return self.captured(lambda: self.expression(0))

    def whole_call(self) -> int:
        """A function's call and no more: a `^` after it is the model's."""
        name, bracket = self.tokens.pop(), self.tokens.pop()
        self.check_function(name)
        arguments = [self.expression(1)]
        while self.accept(","):
            arguments.append(self.expression(1))
        self.close(bracket)
        return self.call(name, arguments)

    def captured(self, read: Callable[[], int]) -> Expression:
        """What `read` reads, with a graph of its own."""
        first, place = len(self.tokens), self.tokens[-1].place
        self.formula, self._bound = Formula(self.text), {}
        graph = self.formula
        graph.root = read()
        if not self._bound:
            graph.refuse("this uses no column", place)
        if graph.nodes[graph.root].code == NAME:
            return Expression.of_column(str(graph.nodes[graph.root].leaf))
        spelled = [  # a column may be named `2` or `-`
            [self._bound.get(each.text, each.text)] if each.kind in ("name", "quoted") else each.text
            for each in self._all_tokens[len(self.tokens) : first]
        ]
        key = (repr(spelled),)  # a string keeps its hash, which every product of terms asks for
        return Expression(key, self.text_since(first), self._bound, graph)

    def text_since(self, waiting: int) -> str:
        """The text that was read since so many tokens were `waiting`."""
        return self.text[self._all_tokens[waiting - 1].place : self.tokens[-1].place].strip()

    def column(self, token: Token) -> str:
        try:
            return self._find(token.text)
        except InputError as error:
            self.formula.refuse(str(error), token.place)

    def leaf(self, token: Token) -> int:
        if token.kind == "string":
            hint = "A name is quoted with `backticks`, and a level is compared with the others by C()"
            self.formula.refuse(f"an expression takes numbers, and no text. {hint}", token.place)
        if token.kind not in ("name", "quoted"):
            return super().leaf(token)
        if (
            token.kind == "name"
            and token.text in CONSTANTS
            and self._columns
            and token.text not in self._columns
        ):
            return self.formula.add(NUMBER, leaf=CONSTANTS[token.text])
        self._bound[token.text] = self.column(token)
        return self.formula.add(NAME, leaf=self._bound[token.text])

    def check_function(self, name: Token) -> None:
        if name.text in SPECIALS:
            self.formula.refuse(f"{name.text}() makes a term, and can't be part of an expression", name.place)
        if name.text != "I" and name.text.lower() not in parser.FUNCTION_NAMES:
            typed, known = name.text[:MAX_QUOTED], [*SPECIALS, *parser.FUNCTION_NAMES]
            nearest = get_close_matches(typed.lower(), known, n=1, cutoff=parser.MIN_SIMILARITY)
            hint = f"Did you mean {nearest[0]}()?" if nearest else "A name with brackets goes in `backticks`"
            hint = FROM_OTHER_LANGUAGES.get(typed, hint)
            self.formula.refuse(f"unknown function {typed!r}. {hint}", name.place)

    def call(self, name: Token, arguments: list[int]) -> int:
        if name.text != "I":
            return super().call(name, arguments)
        if len(arguments) > 1:
            self.formula.refuse(f"I takes 1 argument, not {len(arguments)}", name.place)
        return arguments[0]

    def unexpected(self, token: Token, operator: str = "*") -> NoReturn:
        typed = token.text[:MAX_QUOTED]
        if token.kind != "sign" or token.text == "(":
            hint = ". A name with spaces goes in `backticks`" if token.kind == "name" else ""
            self.formula.refuse(
                f"an operator such as {operator} is missing before {typed!r}{hint}", token.place
            )
        hint = f". {_HINTS[typed]}" if typed in _HINTS else ""
        self.formula.refuse(f"unexpected {typed!r}{hint}", token.place)
