"""Do the sends occur at the logged probabilities? If not, what is the likely cause?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc

from offline.inference.least_squares import Floats
from offline.inference.randomization import Randomization
from stepcue.errors import StepcueError

LEVEL = 0.0001  # at most this share of sound trials is refused
BANDS = 10
# A large trial would show up probabilities that were only rounded, so a rate may be this far off, or by this share.
ROUNDING, RELATIVE_ROUNDING = 0.005, 0.05
ANY, ALL = "any", "all"
_OWN_COLUMNS = ("participant", "day", "slot", "available", "probability", "action", "outcome")


@dataclass(frozen=True)
class SendRates:
    """`table` has the `expected` and `observed` rate of sending at the available `points`, and the `p` of their gap.

    Its rows are by `option` and `band` of probability, and the first is of `any` option over `all` bands. `problem` is
    None, or says what clearly fails, its likely cause and how to go on.
    """

    table: pd.DataFrame
    problem: str | None


def send_rates(trial: pd.DataFrame, options: Sequence[str] = ()) -> SendRates:
    """Compare sends with their probabilities. The test holds however a bandit chose those."""
    points = Randomization.of(trial, options)
    drawn = points.take(points.available)
    sent, probability = drawn.action > 0, drawn.chances.sum(axis=1)
    rows = [(ANY, *row) for row in _rates(sent, probability)]
    for index, option in enumerate(options if len(options) > 1 else ()):
        rows += [(option, *row) for row in _rates(drawn.action == index + 1, drawn.chances[:, index])]
    table = pd.DataFrame(rows, columns=["option", "band", "points", "expected", "observed", "p"])
    if table.empty or table["p"].min() * len(table) >= LEVEL:
        return SendRates(table, None)

    failed = table[table["p"] * len(table) < LEVEL]
    worst = failed.iloc[0] if failed["band"].iloc[0] == ALL else failed.loc[failed["p"].idxmin()]
    if worst["option"] == ANY:
        causes = list(_causes(trial[points.available], sent, probability)) or [_usual_cause(worst)]
    else:
        causes = [f"Check that the column probability_{worst['option']} is that option's, and how options are coded."]
    return SendRates(
        table,
        f"the sends do not occur at the logged probabilities: "
        f"{'something' if worst['option'] == ANY else worst['option']} was sent at {worst['observed']:.1%} of the "
        f"{worst['points']:,} available decision points"
        f"{'' if worst['band'] == ALL else ' with a probability of ' + worst['band']}, where {worst['expected']:.1%} "
        f"was expected. {' '.join(causes)}",
    )


def require_randomized(trial: pd.DataFrame, options: Sequence[str] = (), trust: bool = False) -> str | None:
    """Refuse a trial whose sends clearly do not follow its probabilities, or with `trust` return what to warn of."""
    problem = send_rates(trial, options).problem
    if problem and not trust:
        raise StepcueError(f"{problem} If you know that the table is right, give --trust-probabilities")
    return problem and f"This may be wrong, since {problem}"


def _rates(sent: NDArray[np.bool_], probability: Floats) -> list[tuple[str, int, float, float, float]]:
    """Overall, and then in each band if there are several. Unequal chances only narrow a count's binomial tails."""
    band = np.minimum((probability * BANDS + 1e-9).astype(np.intp), BANDS - 1)
    sums = np.array([np.bincount(band, weights, BANDS) for weights in (None, probability, sent)]).T
    groups = {f"{index / BANDS:g} to {(index + 1) / BANDS:g}": row for index, row in enumerate(sums) if row[0]}
    groups = ({ALL: sums.sum(axis=0)} if groups else {}) | (groups if len(groups) > 1 else {})
    rows = []
    for name, (points, expected, count) in groups.items():
        rate = min(expected / points, 1.0)
        slack = min(ROUNDING, RELATIVE_ROUNDING * min(rate, 1 - rate))
        tail = min(bdtr(count, int(points), rate - slack), bdtrc(count - 1, int(points), rate + slack))
        rows.append((name, int(points), rate, count / points, min(2 * tail, 1.0)))
    return rows


def _fits(sent: NDArray[np.bool_], probability: Floats) -> bool:
    rows = _rates(sent, probability)
    return bool(rows) and min(row[-1] for row in rows) * len(rows) >= LEVEL


def _causes(points: pd.DataFrame, sent: NDArray[np.bool_], probability: Floats) -> Iterator[str]:
    """The other readings of the table under which the sends do follow their probabilities."""
    if _fits(sent, np.where(sent, probability, 1 - probability)):
        yield (
            "The column probability seems to hold the chance of the action taken, not that of sending: "
            "give --probability-of-action, or leave it out if you gave it."
        )
    elif _fits(~sent, probability):
        yield "The column probability seems to hold the chance of sending nothing, or action is coded in reverse."
    for name, column in points.items():
        if name not in _OWN_COLUMNS:
            yield from _column_causes(str(name), column, sent, probability)


def _column_causes(name: str, column: pd.Series, sent: NDArray[np.bool_], probability: Floats) -> Iterator[str]:
    values: Any = column.to_numpy(float, na_value=np.nan) if pd.api.types.is_numeric_dtype(column.dtype) else None
    if values is not None and ((values > 0) & (values < 1)).all() and _fits(sent, values):
        yield f"The sends do follow the column {name}: give --column probability={name}."
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    if len(levels) > BANDS:
        return
    # A few sends at unavailable points are usual in real logs.
    idle = np.bincount(codes, sent) < 0.05 * np.bincount(codes, probability)
    kept = ~idle[codes]
    if idle.any() and _fits(sent[kept], probability[kept]):
        shown = " or ".join("empty" if pd.isna(level) else str(level) for level in levels[idle])
        if values is not None and np.array_equal(values, kept):
            advice = f"give --column available={name}"
        else:
            advice = "add a column named available that is 0 there and 1 elsewhere"
        yield f"Next to nothing was sent where {name} is {shown}, so those points seem to be unavailable: {advice}."


def _usual_cause(worst: pd.Series) -> str:
    if worst["observed"] < worst["expected"]:
        return (
            "Most likely, points at which nothing could be sent count as available: name the column that marks them "
            "with --column available=HEADER. Or the column action holds what was delivered, not what was drawn."
        )
    return (
        "Check that the column probability holds the chance of sending that was really used, and that no rows without "
        "a send were dropped."
    )
