"""Formulas such as `location * bs(day, df=4)`.

Formulaic expands a formula into terms. It would hand the expressions inside them to Python's `eval`, so those are
worked out here instead, from a short list of operations, and no code of the user's ever runs.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from formulaic import Formula  # only a formula pays for this import
lazy from formulaic.errors import FormulaicError
lazy from formulaic.parser import DefaultFormulaParser

from offline.tables.cells import folded
from stepcue.errors import StepcueError

MAX_LENGTH, MAX_TERMS = 1000, 200
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
}
CATEGORY, BASES = "C", ("poly", "bs", "ns")
_SYNONYMS = {"factor": CATEGORY, "cr": "ns"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_NAME = r"(?<![\w.])[^\W\d][\w.]*"
_FORMULA = re.compile(r"[~+*:^(`]")
_NO_TERM = re.compile(r"\s*(intercept|~?\s*1)?\s*")


@dataclass(frozen=True)
class Expression:
    """One factor of a term: arithmetic on variables, perhaps inside a `function` that gives several columns."""

    text: str
    tree: ast.expr
    function: str | None = None
    size: int = 0  # of a polynomial or spline, in columns

    @property
    def variables(self) -> list[str]:
        called = {node.func for node in ast.walk(self.tree) if isinstance(node, ast.Call)}
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name) and node not in called)
        return list(dict.fromkeys(node.id for node in names))


Term = tuple[Expression, ...]


def listed(given: str | Iterable[str] | None) -> list[str]:
    """Names and formulas, split at the commas that are outside brackets and quotes."""
    items: list[str] = []
    for text in [given] if isinstance(given, str) else given or ():
        depth, item = 0, ""
        for piece in re.findall(f"{_QUOTED}|.", text, re.S):
            depth += (piece in "([{") - (piece in ")]}")
            if piece == "," and depth <= 0:
                items.append(item)
            item = "" if piece == "," and depth <= 0 else item + piece
        items.append(item)
    return list(dict.fromkeys(item.strip() for item in items if not _NO_TERM.fullmatch(item)))


def names_in(texts: Iterable[str]) -> list[str]:
    """Every column that these names and formulas could mean."""
    return [name.strip("`") for text in texts for name in (text, *re.findall(f"`[^`]*`|{_NAME}", text))]


def parse(text: str, columns: Iterable[object] = ()) -> list[Term]:
    """The terms of a name or formula, without the intercept. A header among `columns` is never read as a formula."""
    if folded(text) in (folded(str(header)) for header in columns) or not _FORMULA.search(text):
        return [(Expression(text, ast.Name(text)),)]
    source, names = _with_plain_names(text.removeprefix("~"))
    try:
        if _count_terms(DefaultFormulaParser(include_intercept=False).get_ast(source)) > MAX_TERMS:
            raise ValueError(f"it has more than {MAX_TERMS} terms")
        terms = [[factor.expr for factor in term.factors] for term in Formula(source)]
        if ["1"] not in terms:
            raise ValueError("the intercept cannot be left out")
        return [tuple(_expression(factor, names) for factor in term) for term in terms if term != ["1"]]
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        reason = str(error) if type(error) is ValueError else "check its brackets and operators"
        raise StepcueError(f"cannot use the formula {text}: {reason}") from None


def arithmetic(text: str, known: Iterable[str]) -> Expression:
    """Plain arithmetic on the `known` names, whatever characters they hold."""
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    source, aliases = _with_plain_names(re.sub(rf"(?<![\w.`])({names})(?![\w.`\[:])", r"`\1`", text))
    try:
        return _expression(source.strip(), aliases)
    except SyntaxError, ValueError, RecursionError:
        raise StepcueError(f"cannot read {text}; expected arithmetic on {', '.join(known)}") from None


def evaluate(node: ast.expr, values: Mapping[str, Any], levels: Callable[[str, str], float] | None = None) -> Any:
    """A checked tree's value. `levels` gives the code of a category's level. A comparison with NaN is NaN."""
    match node:
        case ast.Name(id=name):
            return np.asarray(values[name], float)
        case ast.UnaryOp(op=sign, operand=operand):
            return _OPERATORS[type(sign)](evaluate(operand, values, levels))
        case ast.BinOp(left=left, op=sign, right=right):
            return _OPERATORS[type(sign)](evaluate(left, values, levels), evaluate(right, values, levels))
        case ast.Call(func=ast.Name(id=function), args=[argument]):
            return FUNCTIONS[function](evaluate(argument, values, levels))
        case ast.Compare(left=left, ops=[relation], comparators=[right]):
            match left, right:
                case ast.Name(id=name), ast.Constant(value=str(level)) if levels:
                    other = levels(name, level)
                case _:
                    other = evaluate(right, values, levels)
            value = evaluate(left, values, levels)
            return np.where(np.isnan(value + other), np.nan, _OPERATORS[type(relation)](value, other))
    return np.float64(ast.literal_eval(node))


def _with_plain_names(text: str) -> tuple[str, dict[str, str]]:
    """Stand-ins for names, which may have spaces or R's dots, or be Python's keywords; and R's sign for a power."""
    if len(text) > MAX_LENGTH:
        raise StepcueError(f"a formula of {len(text):,} characters is too long; the limit is {MAX_LENGTH:,}")
    aliases: dict[str, str] = {}

    def plain(found: re.Match[str]) -> str:
        word, rest = found[0], text[found.end() :].lstrip()
        if word == "^" or word[0] in "'\"":
            return word.replace("^", "**") if word == "^" else word
        if word[0] != "`" and re.match(r"\(|=[^=]", rest):  # a function, or the name of its argument
            return re.sub(r"^(np|as)\.", "", word)
        return aliases.setdefault(word.strip("`"), f"v{len(aliases)}_")

    source = re.sub(rf"{_QUOTED}|{_NAME}|\^", plain, text)
    return source, {alias: name for name, alias in aliases.items()}


def _count_terms(node: Any) -> int:
    """At most how many terms a parsed formula has, found without expanding it."""
    if not hasattr(node, "operator"):
        return 1
    symbol, sizes = node.operator.symbol, [_count_terms(argument) for argument in node.args]
    if symbol in ("~", "|"):
        raise ValueError("expected only the right-hand side of a formula")
    if symbol == "**":
        raise ValueError("write a square as I(x^2), and an interaction as a*b")
    return sum(sizes) if symbol in "+-" else int(np.prod(sizes, dtype=float)) + sum(sizes) * (symbol != ":")


def _expression(source: str, names: Mapping[str, str]) -> Expression:
    tree, function, size = ast.parse(source, mode="eval").body, None, 0
    text = re.sub(r"\bv\d+_", lambda alias: names.get(alias[0], alias[0]), source.replace(" ** ", "^"))
    match tree:
        case ast.Call(func=ast.Name(id=called), args=[inner, *rest], keywords=keywords) if called not in FUNCTIONS:
            function = _SYNONYMS.get(called, called)
            if function in BASES:
                tree, size = inner, _size(function, rest, keywords)
            elif function == CATEGORY and not rest and not keywords:
                tree = inner
    _check(tree, names)
    expression = Expression(text, tree, function, size)
    if not expression.variables:
        raise ValueError(f"{text} names no feature or column")
    return expression


def _size(function: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> int:
    key, least = {"poly": ("degree", 1), "bs": ("df", 3), "ns": ("df", 2)}[function]
    match [*arguments, *(keyword.value if keyword.arg == key else None for keyword in keywords)]:
        case [ast.Constant(value=int(size))] if least <= size <= 20:
            return size
    raise ValueError(f"expected {function}(x, {key}=N), with N from {least} to 20")


def _check(node: ast.expr, names: Mapping[str, str]) -> None:
    """Refuse all but what `evaluate` knows, and give variables their names back."""
    parts: list[ast.expr]
    match node:
        case ast.Name(id=alias) if alias in names:
            node.id, parts = names[alias], []
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            parts = []
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            parts = [operand]
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            parts = [left, right]
        case ast.Compare(left=ast.Name() as left, ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(str())]):
            parts = [left]
        case ast.Compare(left=left, ops=[relation], comparators=[right]) if type(relation) in _OPERATORS:
            parts = [left, right]
        case ast.Call(func=ast.Name(id=function), args=[argument], keywords=[]) if function in FUNCTIONS:
            parts = [argument]
        case _:
            allowed = ", ".join([*FUNCTIONS, CATEGORY, *BASES])
            raise ValueError(f"it may hold only names, numbers, arithmetic, comparisons and the functions {allowed}")
    for part in parts:
        _check(part, names)
