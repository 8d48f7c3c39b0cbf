"""Where real scores fall among those of reruns: for each participant, and for the cohort."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from offline.inference.least_squares import Floats

TIE = 1e-9


class Ranks(NamedTuple):
    """`participants` has `null_low`, `null_median` and `null_high` (the middle 95% of reruns), `percentile`, `z`, `p`
    and `q`. `signs` has the share of runs that show each sign as strongly as the real trial does. `rarity` is the
    least of those shares, in the real trial and then in each rerun, and `p` ranks that."""

    participants: pd.DataFrame
    p: float
    signs: dict[str, float]
    rarity: Floats


def rank_scores(real: Floats, reruns: Floats, *, relative: bool = False) -> Ranks:
    """Rank one score in (0, 1) for each participant among `reruns`, of shape (reruns, participants).

    The real trial is treated just as a rerun is throughout, so under the null its p-values are exact. If `relative`,
    what all of a run's participants have in common counts for nothing.
    """
    runs = ndtri(np.vstack([real, reruns]).clip(1e-12, 1 - 1e-12))
    runs -= runs.mean(axis=0)
    common = runs.mean(axis=1, keepdims=True)  # under pooling, this swamps the differences between participants
    apart = _standardized(runs - common)
    z = apart if relative else _standardized(runs)
    size = np.abs(z)

    # All may lean one way, many may differ a little, or one a lot: take the rarest, and rank that in its turn.
    signs = {"many_differ": (apart**2).mean(axis=1), "one_differs": np.abs(apart).max(axis=1)}
    signs |= {} if relative else {"all_lean": np.abs(common[:, 0])}
    shares = {name: _share_at_least(sign, sign) for name, sign in signs.items()}
    rarity = np.array(list(shares.values()), float).min(axis=0)
    cohort = float((rarity <= rarity[0]).mean())

    # Benjamini and Hochberg's step-up, on every participant's reruns together: one's own are too few to pass it.
    order = np.argsort(size[0])
    expected = _share_at_least(size[0, order], size.ravel()) * len(real)
    q = np.empty(len(real))
    q[order] = np.minimum.accumulate(expected / np.arange(len(real), 0, -1))

    low, median, high = np.quantile(reruns, [0.025, 0.5, 0.975], axis=0)
    table = {
        "null_low": low,
        "null_median": median,
        "null_high": high,
        "percentile": 50 * ((reruns < real - TIE).mean(axis=0) + (reruns <= real + TIE).mean(axis=0)),
        "z": z[0],
        "p": (size >= size[0] - TIE).mean(axis=0),
        "q": q.clip(cohort, 1),  # nobody is named unless the cohort's test passes
    }
    return Ranks(pd.DataFrame(table), cohort, {name: float(share[0]) for name, share in shares.items()}, rarity)


def _standardized(runs: Floats) -> Floats:
    sd = runs.std(axis=0)
    return np.asarray(np.divide(runs, sd, out=np.zeros_like(runs), where=sd > TIE))


def _share_at_least(values: Floats, among: Floats) -> Floats:
    return np.asarray((len(among) - np.searchsorted(np.sort(among), values - TIE)) / len(among))
