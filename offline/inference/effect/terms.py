"""From the terms of a formula to the columns of a regression."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import compress, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from formulaic.transforms import basis_spline, natural_cubic_spline, poly

from offline.inference.effect.formulas import CATEGORY, Expression, Term, evaluate
from offline.inference.effect.variables import MAX_LEVELS, Variable
from offline.inference.least_squares import Floats
from offline.results.provenance import note
from offline.tables.cells import folded
from stepcue.errors import StepcueError

Values = Mapping[str, NDArray[Any]]

MAX_COLUMNS = 1000
BATCH_ROWS = 1 << 16
KNOT_ROWS = 100_000  # a spline's knots are placed on about this many rows
AVERAGED_ROWS = 5_000  # and an interaction is averaged over about this many


class Factor:
    """An expression's columns: one for a number, one for each level of a category, or those of a spline."""

    def __init__(self, expression: Expression, variables: Mapping[str, Variable]) -> None:
        self.tree, self.text = expression.tree, expression.text
        own = {name: variables[name] for name in expression.variables}
        self.variables = {variable.name for variable in own.values()}
        self._names = {typed: variable.name for typed, variable in own.items()}
        self._levels = {typed: variable.levels for typed, variable in own.items() if variable.is_category}
        self._basis: Callable[[Floats], Any] | None = None
        self.codes: Floats | None = None
        alone = own[self.tree.id] if isinstance(self.tree, ast.Name) else None
        if alone and expression.function is None:
            self.text = alone.name
        if alone and alone.is_category and expression.function in (None, CATEGORY):
            self.codes, self.suffixes = np.arange(len(alone.levels), dtype=float), [f"[{x}]" for x in alone.levels]
            return
        self._refuse_arithmetic_on_text()
        values = {variable.name: variable.values for variable in own.values()}
        value, known = self._value(values), np.all([~np.isnan(column) for column in values.values()], axis=0)
        hidden = [variable.name for variable in own.values() if variable.hides_column]
        caveat = f"In {self.text}, {hidden[0]} is the study's feature, in its standard units" if hidden else ""
        if wrong := int((known & ~np.isfinite(value)).sum()):
            raise StepcueError(
                f"{self.text} is infinite or undefined at {wrong:,} decision points. {caveat}".strip(". ")
            )
        if caveat and not alone:
            note(f"{caveat}.")
        if expression.function == CATEGORY:
            self.codes = np.unique(value[known])
            if len(self.codes) > MAX_LEVELS:
                raise StepcueError(f"{self.text} has {len(self.codes):,} levels; the limit is {MAX_LEVELS}")
            self.suffixes = [f"[{code:g}]" for code in self.codes]
        elif expression.function:
            self._basis = _basis(expression, value[known])
            self.suffixes = [f"[{index + 1}]" for index in range(expression.size)]
        else:
            self.suffixes = [""]

    def columns(self, values: Values) -> Floats:
        value = self._value(values)[:, None]
        if self.codes is not None:
            return np.where(np.isnan(value), np.nan, value == self.codes)
        if self._basis:
            basis = self._basis(value[:, 0]).__wrapped__
            return np.column_stack(list(basis.values())) if isinstance(basis, dict) else np.asarray(basis)
        return value

    def _value(self, values: Values) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(evaluate(self.tree, {typed: values[n] for typed, n in self._names.items()}, self._code))

    def _code(self, name: str, level: str) -> float:
        if name not in self._levels:
            raise StepcueError(f"{self.text} compares the number {name} with text")
        return level_code(name, self._levels[name], level)

    def _refuse_arithmetic_on_text(self) -> None:
        nodes = list(ast.walk(self.tree))
        compared = [n.left for n in nodes if isinstance(n, ast.Compare) and ast.unparse(n.comparators[0])[0] in "'\""]
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in self._levels and node not in compared:
                example = f"I({node.id} == '{self._levels[node.id][0]}')"
                raise StepcueError(f"{self.text} needs a number, and {node.id} is a category; compare it, as {example}")


def level_code(name: str, levels: Sequence[str], level: object) -> float:
    if folded(str(level)) not in (keys := [folded(known) for known in levels]):
        raise StepcueError(f"{name} is never {level!r} at an analysed decision point; expected {', '.join(levels)}")
    return keys.index(folded(str(level)))


def _basis(expression: Expression, values: Floats) -> Callable[[Floats], Any]:
    bases: dict[str | None, Callable[..., Any]] = {
        "poly": partial(poly, degree=expression.size),
        "bs": partial(basis_spline, df=expression.size, extrapolation="extend"),
        "ns": partial(natural_cubic_spline, df=expression.size, constraints="center"),
    }
    sample = (
        values if len(values) <= KNOT_ROWS else np.append(_sampled(values, KNOT_ROWS), [values.min(), values.max()])
    )
    if (distinct := len(np.unique(sample))) <= expression.size:
        raise StepcueError(f"{expression.text} needs more than {expression.size} different values, not {distinct}")
    basis = partial(bases[expression.function], _state={})
    basis(sample)  # the first call fixes the knots
    return basis


def _sampled(values: NDArray[Any], size: int) -> NDArray[Any]:
    """At random, since a stride could fall in step with the slots; but the same rows every time."""
    return values if len(values) <= size else values[np.random.default_rng(0).integers(len(values), size=size)]


class Terms:
    """The columns of some terms, each less its mean over the `used` rows, after a column of ones.

    Centring keeps the sums well conditioned, and lets a missing control stand at its mean. As in R, a category's first
    level has no column if the term without that category is there too, or among `beside`, whose terms are left out.
    """

    def __init__(
        self,
        terms: Iterable[Term],
        variables: Mapping[str, Variable],
        used: NDArray[np.bool_],
        beside: Iterable[Any] = (),
    ) -> None:
        terms = list(terms)
        made = {expression.text: Factor(expression, variables) for term in terms for expression in term}
        factors = {frozenset(made[e.text].text for e in term): [made[e.text] for e in term] for term in terms}
        self.keys, known = [key for key in factors if key not in beside], {frozenset(), *factors, *beside}
        self._terms = [
            [(factor, int(factor.codes is not None and key - {factor.text} in known)) for factor in factors[key]]
            for key in self.keys
        ]
        if (
            sum(np.prod([len(factor.suffixes) for factor, _ in term], dtype=float) for term in self._terms)
            > MAX_COLUMNS
        ):
            raise StepcueError(f"the controls or moderators make more than {MAX_COLUMNS:,} columns")
        self.names, self.involves = ["intercept"], [set[str]()]
        for term in self._terms:
            for parts in product(*([factor.text + s for s in factor.suffixes[first:]] for factor, first in term)):
                self.names.append(":".join(parts))
                self.involves.append(set().union(*(factor.variables for factor, _ in term)))
        needed = {name for factor in made.values() for name in factor.variables}
        self.variables = {variable.name: variable for variable in variables.values() if variable.name in needed}
        self.as_levels = {name for factor in made.values() if factor.codes is not None for name in factor.variables}

        rows = np.flatnonzero(used)
        sums, counts = np.zeros((2, len(self.names)))
        for start in range(0, len(rows), BATCH_ROWS):
            block = self._columns(rows[start : start + BATCH_ROWS])
            sums, counts = sums + np.nansum(block, axis=0), counts + (~np.isnan(block)).sum(axis=0)
        self.means = sums / counts.clip(1)
        self._centres = np.append(0, self.means[1:])
        self._sample = _sampled(rows, AVERAGED_ROWS)

    def centred(self, rows: NDArray[np.intp]) -> Floats:
        """The regression's columns at these rows."""
        block = self._columns(rows)
        block -= self._centres
        block[np.isnan(block)] = 0
        return block

    def point(self, setting: Mapping[str, float]) -> Floats:
        """The mean of `centred` over the used rows, had these variables had these values in all of them."""
        changed = np.array([bool(involved & set(setting)) for involved in self.involves])
        alone = all(involved <= set(setting) for involved in compress(self.involves, changed))
        columns = self._columns(self._sample[:1] if alone else self._sample, setting).mean(axis=0)
        return np.asarray(np.where(changed, columns, self.means) - self._centres)

    @property
    def uncentring(self) -> Floats:
        """What turns coefficients of the centred columns into those of the columns themselves."""
        matrix = np.eye(len(self.names))
        matrix[0] -= self._centres
        return matrix

    def _columns(self, rows: NDArray[np.intp], setting: Mapping[str, float] | None = None) -> Floats:
        values = {name: variable.values[rows] for name, variable in self.variables.items()}
        values |= {name: np.full(len(rows), value) for name, value in (setting or {}).items()}
        block, start = np.ones((len(rows), len(self.names)), order="F"), 1
        for term in self._terms:
            columns = reduce(crossed, (factor.columns(values)[:, first:] for factor, first in term))
            block[:, start : start + columns.shape[1]] = columns
            start += columns.shape[1]
        return block


def crossed(left: Floats, right: Floats) -> Floats:
    """Row by row, each column of `left` times each of `right`."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])
