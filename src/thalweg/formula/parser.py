"""Read a formula as people type it. It becomes a list of operations, and is never run as Python."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from thalweg.errors import InputError
from thalweg.formula import operations as op
from thalweg.formula.composites import COMPARISONS, OF_THREE, compare

MAX_LENGTH = 100_000  # characters: far more than anybody types, and still parsed at once
MAX_DEPTH = 200  # levels of nesting: at three frames each, well within Python's recursion limit
CACHED_FORMULAS = 16  # reading a formula takes as long as a small fit, and loops fit the same one
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e, "tau": math.tau}
NUMBER, NAME = -1, -2  # the codes of leaves; those of operations start at 0
EXCERPT_BEFORE, EXCERPT_AFTER = 50, 25  # characters shown round a mistake, to fit an 80-column terminal
MAX_QUOTED = 40  # characters of a token that a message repeats
MIN_SIMILARITY = 0.65  # for a suggestion; stricter than difflib's 0.6, as functions have short names

TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|"
    r"(?P<superscript>⁻?[⁰¹²³⁴-⁹]++)(?!\s*(?:\^|\*\*))"  # x²^3 would be read as x^(2^3)
    r"|(?:(?:np|numpy|math)\.)?(?P<name>[^\W\d⁰¹²³⁴-⁹][^\W⁰¹²³⁴-⁹]*)|`(?P<quoted>[^`]+)`|(?P<sign>\*\*|[<>=!]=|\S)"
)
_SPELLINGS = {"**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/"}
_SPELLINGS |= {"≤": "<=", "≥": ">=", "≠": "!="}
_FROM_SUPERSCRIPT = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
# Each binary operator's precedence and code.
_BINARY = {"+": (1, op.ADD), "-": (1, op.SUBTRACT), "*": (2, op.MULTIPLY), "/": (2, op.DIVIDE)}
FUNCTION_NAMES = {*op.FUNCTIONS, *OF_THREE}
_HINTS = {
    "=": "Write only what is to be minimised, or a curve as y ~ a*x + b. To compare, write ==",
    "[": "Use round brackets, and give each variable a name of its own",
    "{": "Use round brackets",
    "|": "Write abs(x)",
    "&": "Multiply conditions, as in (x > 0)*(y > 0)",
    "`": "A quoted name needs a backtick at each end",
    ",": "A decimal number takes a point",
}


class Node(NamedTuple):
    """An operation on earlier nodes, or a NUMBER or a NAME, which is then the `leaf`."""

    code: int
    left: int = 0
    right: int = 0
    leaf: float | str = 0.0


class Token(NamedTuple):
    """A piece of the text, at the index `place`. `kind` is number, name, quoted, sign or end."""

    kind: str
    text: str
    place: int


@dataclass
class Formula:
    """An expression graph. Each node comes after its operands, and `root` is the position of the result."""

    text: str
    nodes: list[Node] = field(default_factory=list)
    root: int = 0
    response: int | None = None
    """For a curve, the left of `~`. `root` is then the right."""
    places: dict[str, int] = field(default_factory=dict)
    """Where each name first stands."""
    _positions: dict[tuple[Any, ...], int] = field(default_factory=dict)

    def add(self, code: int, left: int = 0, right: int | None = None, leaf: float | str = 0.0) -> int:
        """The position of this node, which is added unless it exists (common subexpression elimination).

        x^2 and x*x both become a SQUARE, so that a sum of squares is easy to recognise.
        """
        squared = code == op.POWER and self.nodes[right or 0] == Node(NUMBER, leaf=2.0)
        if squared or (code == op.MULTIPLY and left == right):
            code, right = op.SQUARE, None
        if right is None:
            right = self.add(NUMBER) if code >= 0 else 0  # an operation on one number ignores a second
        node = code, left, right, leaf
        position = self._positions.setdefault(node, len(self.nodes))
        if position == len(self.nodes):
            self.nodes.append(Node._make(node))
        return position

    def number(self, value: float) -> int:
        """The position of this number."""
        return self.add(NUMBER, leaf=value)

    def copy(self) -> "Formula":
        """The same graph, for a caller to add nodes to."""
        return Formula(
            self.text, [*self.nodes], self.root, self.response, {**self.places}, {**self._positions}
        )

    def refuse(self, problem: str, place: int) -> NoReturn:
        """Raise the error for a mistake, with a mark under it."""
        begin = max(0, place - EXCERPT_BEFORE)
        shown = "".join(
            each if each.isprintable() else " " for each in self.text[begin : place + EXCERPT_AFTER]
        )
        at = " At" if problem.endswith("?") else ", at"
        raise InputError(
            f"{problem}{at} character {place + 1} of the formula:\n  {shown}\n  {'^':>{place - begin + 1}}"
        )


def parse(text: str) -> Formula:
    """The graph of a formula. A mistake raises an `InputError` that points at its place."""
    check_length(text)
    return _parse(text).copy()


@lru_cache(maxsize=CACHED_FORMULAS)
def _parse(text: str) -> Formula:
    return Parser(text).parse_formula()


def check_length(text: str) -> None:
    """Refuse a formula that is empty, or too long."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")
    if not text.strip():
        raise InputError("the formula is empty")


def _tokens(text: str, pattern: re.Pattern[str]) -> Iterator[Token]:
    """The tokens, with typographic signs respelt, and a superscript as `^` and a number."""
    for match in pattern.finditer(text):
        kind = match.lastgroup or ""
        if kind == "superscript":
            yield Token("sign", "^", match.start())
            yield Token("number", match[kind].translate(_FROM_SUPERSCRIPT), match.start())
        else:
            spelled = _SPELLINGS.get(match[kind], match[kind]) if kind == "sign" else match[kind]
            yield Token(kind, spelled, match.start())
    yield Token("end", "", len(text.rstrip()))


class Parser:
    """A recursive-descent parser. Its methods add nodes to the formula, and return their positions.

    formula    = expression ["~" expression]
    expression = sum {("<" | "<=" | ">" | ">=" | "==" | "!=") sum}
    sum        = factor {("+" | "-" | "*" | "/") factor}
    factor     = {"+" | "-"} operand ["^" factor]
    operand    = number | name | name "(" expression {"," expression} ")" | "(" expression ")"
    """

    def __init__(self, text: str, pattern: re.Pattern[str] = TOKEN) -> None:
        self.formula = Formula(text)
        self.tokens = list(_tokens(text, pattern))[::-1]  # a stack, with the next token on top

    def parse_formula(self) -> Formula:
        formula = self.formula
        formula.root = self.expression(0)
        if self.accept("~"):
            formula.response, formula.root = formula.root, self.expression(0)
        if self.tokens[-1].kind != "end":
            self.unexpected(self.tokens[-1])
        return formula

    def next_is(self, *signs: str) -> bool:
        return self.tokens[-1].kind == "sign" and self.tokens[-1].text in signs

    def accept(self, *signs: str) -> Token | None:
        """Consume and return the next token if it is one of these signs."""
        return self.tokens.pop() if self.next_is(*signs) else None

    def expression(self, depth: int) -> int:
        """A sum, or comparisons of sums. They chain as in Python: a < x < b holds where both hold."""
        node, holds = self.sum(depth), None
        while sign := self.accept(*COMPARISONS):
            left, node = node, self.sum(depth)
            link = compare(self.formula, sign.text, left, node)
            holds = link if holds is None else self.formula.add(op.MULTIPLY, holds, link)
        return node if holds is None else holds

    def sum(self, depth: int) -> int:
        """Sums and products, by Dijkstra's shunting-yard algorithm.

        One loop handles both precedences, so that a level of nesting costs few Python frames.
        """
        operands, operators = [self.factor(depth)], list[tuple[int, int]]()
        while True:
            sign = self.accept(*_BINARY)
            while operators and (sign is None or operators[-1][0] >= _BINARY[sign.text][0]):
                _, code = operators.pop()
                right, left = operands.pop(), operands.pop()
                operands.append(self.formula.add(code, left, right))
            if sign is None:
                return operands[0]
            operators.append(_BINARY[sign.text])
            operands.append(self.factor(depth))

    def factor(self, depth: int) -> int:
        """Signs, an operand and its exponent: -x^2 is -(x^2), and a^b^c is a^(b^c)."""
        add, negative = self.formula.add, False
        if depth > MAX_DEPTH:
            self.formula.refuse(f"the nesting is deeper than {MAX_DEPTH} levels", self.tokens[-1].place)
        while sign := self.accept("+", "-"):
            negative ^= sign.text == "-"
        token = self.tokens.pop()
        if token.kind == "sign" and token.text == "(":
            node = self.expression(depth + 1)
            self.close(token)
        elif token.kind == "name" and (bracket := self.accept("(")):
            self.check_function(token)
            arguments = [self.expression(depth + 1)]
            while self.accept(","):
                arguments.append(self.expression(depth + 1))
            self.close(bracket)
            node = self.call(token, arguments)
        else:
            node = self.leaf(token)
        if self.accept("^"):
            node = add(op.POWER, node, self.factor(depth + 1))
        return add(op.NEGATE, node) if negative else node

    def leaf(self, token: Token) -> int:
        """A number or a name."""
        if token.kind == "number":
            if not math.isfinite(float(token.text)):
                self.formula.refuse("this number is too large", token.place)
            return self.formula.add(NUMBER, leaf=float(token.text))
        if token.kind not in ("name", "quoted"):
            found = "the formula ends" if token.kind == "end" else f"found {token.text!r}"
            hint = f". {_HINTS[token.text]}" if token.text in _HINTS else ""
            self.formula.refuse(f"expected a number, a name or '(', but {found}{hint}", token.place)
        self.formula.places.setdefault(token.text, token.place)
        return self.formula.add(NAME, leaf=token.text)

    def check_function(self, name: Token) -> None:
        """Refuse a name that is no function."""
        if name.text.lower() not in FUNCTION_NAMES:
            nearest = get_close_matches(name.text[:MAX_QUOTED], FUNCTION_NAMES, n=1, cutoff=MIN_SIMILARITY)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else "Write * to multiply."
            typed = name.text[:MAX_QUOTED]
            problem = f"unknown function {typed!r}. {hint} A name with brackets goes in `backticks`"
            self.formula.refuse(problem, name.place)

    def call(self, name: Token, arguments: list[int]) -> int:
        """A function applied to its arguments. min and max take two or more, and become a chain."""
        if composite := OF_THREE.get(name.text.lower()):
            if len(arguments) != 3:
                self.formula.refuse(f"{name.text} takes 3 arguments, not {len(arguments)}", name.place)
            return composite(self.formula, *arguments)
        code = op.FUNCTIONS[name.text.lower()]
        wanted = 2 if code in op.BINARY_FUNCTIONS else 1
        if len(arguments) < wanted or (len(arguments) > wanted and code not in (op.MIN, op.MAX)):
            count = "2 arguments" if wanted == 2 else "1 argument"
            self.formula.refuse(f"{name.text} takes {count}, not {len(arguments)}", name.place)
        node = arguments[0] if wanted == 2 else self.formula.add(code, arguments[0])
        for argument in arguments[1:]:
            node = self.formula.add(code, node, argument)
        return node

    def close(self, opening: Token) -> None:
        """Consume the bracket that matches `opening`."""
        if self.tokens[-1].kind == "end":
            self.formula.refuse("this '(' is never closed", opening.place)
        if not self.accept(")"):
            self.unexpected(self.tokens[-1])

    def unexpected(self, token: Token) -> NoReturn:
        if token.kind != "sign" or token.text == "(":
            self.formula.refuse(
                f"an operator such as * is missing before {token.text[:MAX_QUOTED]!r}", token.place
            )
        hint = f". {_HINTS[token.text]}" if token.text in _HINTS else ""
        self.formula.refuse(f"unexpected {token.text!r}{hint}", token.place)
