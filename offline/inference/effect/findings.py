"""What can be read from an estimate: its terms, each option, each level of a moderator, and contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from offline.inference.effect.formulas import arithmetic, evaluate
from offline.inference.effect.model import Estimate
from offline.inference.effect.terms import Terms, level_code
from offline.inference.effect.variables import Settings
from offline.inference.intervals import holm
from offline.inference.least_squares import Floats
from stepcue.errors import StepcueError


@dataclass(frozen=True)
class Averages:
    """Each option's effect over all the analysed decision points. `shares` are the options' shares of the sends."""

    estimate: Estimate
    options: Sequence[str]
    shares: Floats

    @cached_property
    def overall(self) -> pd.Series:
        """Sending anything, against nothing."""
        return self.estimate.table(self._weights(self.shares[None])).iloc[0]

    @cached_property
    def by_option(self) -> pd.DataFrame:
        """Each option against nothing. It is empty unless there are several."""
        names = list(self.options) if len(self.options) > 1 else []
        table = self.estimate.table(self._weights(np.eye(len(names), len(self.shares)))).set_axis(names)
        return table.assign(p_adjusted=holm(table["p"]))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Each `option` `against` each earlier one."""
        pairs, unit = list(combinations(range(len(self.options)), 2)), np.eye(len(self.shares))
        mixes = np.reshape([unit[later] - unit[earlier] for earlier, later in pairs], (-1, len(unit)))
        table = self.estimate.table(self._weights(mixes))
        names = pd.DataFrame([(self.options[b], self.options[a]) for a, b in pairs], columns=["option", "against"])
        return names.join(table.assign(p_adjusted=holm(table["p"])))

    @cached_property
    def p_options(self) -> float:
        """The joint test that all options have the same effect."""
        return self.estimate.joint_p(self._weights(np.diff(np.eye(len(self.shares)), axis=0)))

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {"average": self.overall.to_dict()}
        if self.by_option.empty:
            return found
        options, pairs = self.by_option.to_dict("index"), self.pairs.to_dict("records")
        return found | {"options": options, "comparisons": pairs, "p_options": self.p_options}

    def _weights(self, mixes: Floats) -> Floats:
        return mixes[:, :, None] * np.eye(1, self.estimate.coefficients.shape[1])


@dataclass(frozen=True)
class Findings:
    """The effect as the moderators' `terms` describe it. Where no option is named, it is that of sending anything."""

    estimate: Estimate
    averages: Averages
    terms: Terms
    settings: Mapping[str, tuple[Settings, Settings | None]]  # for each moderator, a table's values and a curve's
    asked: Sequence[str]  # the contrasts
    lags: Mapping[int, Averages]
    sums: Mapping[int, Averages]

    def coefficients(self, option: str | None = None) -> pd.DataFrame:
        return self._table(self.terms.uncentring, option).set_axis(self.terms.names)

    @property
    def covariance(self) -> pd.DataFrame:
        covariance = self.estimate.covariance(self._weights(self.terms.uncentring))
        return pd.DataFrame(covariance, self.terms.names, self.terms.names)

    @cached_property
    def moderation(self) -> pd.DataFrame:
        """For each moderator, the joint test of all the `terms` that it is in, for all options."""
        units, tests = np.eye(self.estimate.coefficients.size).reshape(-1, *self.estimate.coefficients.shape), {}
        for name in self.settings:
            tested = units[np.tile([name in involved for involved in self.terms.involves], len(units[0]))]
            tests[name] = (len(tested), self.estimate.joint_p(tested))
        table = pd.DataFrame.from_dict(tests, "index", columns=["terms", "p"])
        return table.assign(p_adjusted=holm(table["p"]))

    def levels(self, name: str, option: str | None = None, curve: bool = False) -> pd.DataFrame:
        """The effect at each `value` of a moderator, with the others as they were over the whole trial."""
        few, many = self.settings[name]
        settings = many if curve and many else few
        table = self._table(np.array([self.terms.point({name: value}) for value in settings.values]), option)
        table.insert(0, "value", settings.shown)
        return table

    def at(self, values: pd.DataFrame, option: str | None = None) -> pd.DataFrame:
        """The effect at each row of `values`, whose columns are moderators or the terms made of them."""
        variables, names = self.terms.variables, self.terms.names
        if len(values.columns) and values.columns.intersection([*variables, *names]).empty:
            raise StepcueError(f"no column is a moderator of this effect; expected {', '.join(variables) or 'none'}")
        points = np.empty((len(values), len(names)))
        for row, given in enumerate(values.to_dict("records") or [{}] * len(values)):
            setting = {
                name: level_code(name, variable.levels, given[name]) if variable.is_category else given[name]
                for name, variable in variables.items()
                if name in given
            }
            points[row] = self.terms.point(setting)
            for column, name in enumerate(names[1:], 1):
                if name in given:
                    points[row, column] = given[name] - self.terms.means[column]
        return self._table(points, option)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """Sums such as `intercept + 20 * day`. With options, `tip` is one's average effect and `tip:day` its term."""
        texts, weights = (
            list(self.asked),
            dict(zip(self.terms.names, self._weights(self.terms.uncentring), strict=True)),
        )
        for option in self.averages.options:
            own = self._weights(np.vstack([np.eye(1, len(self.terms.names)), self.terms.uncentring]), option)
            weights = dict(zip([option, *(f"{option}:{n}" for n in self.terms.names)], own, strict=True)) | weights
        multiples = np.reshape([_multiples(text, list(weights)) for text in texts], (-1, len(weights)))
        return self.estimate.table(np.tensordot(multiples, list(weights.values()), 1)).set_axis(texts)

    def to_dict(self) -> dict[str, Any]:
        """The `average`, and a key for each further thing that was asked for."""
        found = self.averages.to_dict()
        for option, entry in found.get("options", {}).items():
            entry["terms"] = self.coefficients(option).to_dict("index")
        tests = self.moderation.to_dict("index")
        asked = {
            "moderators": {name: tests[name] | {"levels": self.levels(name).to_dict("records")} for name in tests},
            "contrasts": self.contrasts.to_dict("index"),
            "lags": {str(lag): averages.to_dict() for lag, averages in self.lags.items()},
            "sums": {str(points): averages.to_dict() for points, averages in self.sums.items()},
        }
        return found | {key: value for key, value in asked.items() if value}

    def _table(self, points: Floats, option: str | None) -> pd.DataFrame:
        return self.estimate.table(self._weights(points, option))

    def _weights(self, points: Floats, option: str | None = None) -> Floats:
        options = self.averages.options
        if option is not None and option not in options:
            raise StepcueError(f"there is no option {option}; expected {', '.join(options) or 'none'}")
        mix = self.averages.shares if option is None else np.eye(len(options))[options.index(option)]
        return np.asarray(mix[:, None] * points[:, None, :])


def _multiples(text: str, names: list[str]) -> Floats:
    """How much of each name a contrast holds."""
    expression = arithmetic(text, names)
    for name in set(expression.variables).difference(names):
        raise StepcueError(f"the contrast {text} names {name}; expected {', '.join(names)}")
    probes = np.vstack([np.eye(len(names)), -np.pi * np.arange(1, len(names) + 1)])
    with np.errstate(all="ignore"):
        values = evaluate(expression.tree, dict(zip(names, probes.T, strict=True)))
        if expression.function or not values.any() or not np.isclose(values[-1], probes[-1] @ values[:-1]):
            raise StepcueError(f"the contrast {text} is not a sum of multiples of terms, such as 2 * {names[-1]}")
    return np.asarray(values[:-1])
