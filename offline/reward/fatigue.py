"""What earlier sends do to later rewards: burden, and habituation."""

import numpy as np
import pandas as pd

from offline.inference.intervals import t_table
from offline.inference.least_squares import Floats, LeastSquares, independent_columns, influences
from offline.reward.model import Regression
from offline.tables.history import histories
from policy.features import Features
from policy.study_file import study_from_keys

DECAY = 0.95
FEWEST_PARTICIPANTS = 5
TERMS = ["burden", "habituation"]


def fatigue(regression: Regression, decay: float) -> pd.DataFrame:
    """`estimate`, `se`, `low`, `high` and `p` of burden and habituation. It is empty if the trial cannot tell.

    With x the sum of a participant's earlier sends, each shrinking by `decay` at every decision point, the reward
    changes by burden × x, and a send's effect by habituation × x. Those who get many sends are unlike those who get
    few, so only the part of x that was luck is used, as an instrument: the same sum of each send less its probability.
    """
    study, people = regression.study, len(regression.starts) - 1
    untold = t_table([], [], 1).drop(columns="t")
    if people < FEWEST_PARTICIPANTS:
        return untold
    dosage, due = _dosages(regression, decay)
    # A term that is made from a history would take up the very thing that is looked for.
    needs = Features(study).needs
    controls = [i for i, (*_, term) in enumerate(regression.terms) if needs([term]).keys().isdisjoint(study.history)]
    person = np.repeat(np.arange(people), np.diff(regression.starts))

    def rows(part: slice) -> Floats:
        x, luck, sent = dosage[part], dosage[part] - due[part], regression.drawn.action[part] > 0
        block = np.vstack(
            [regression.design(part).T[controls], luck, luck * sent, x, x * sent, regression.rewards[part]]
        )
        # Each participant's own level with each action is taken out, which narrows the intervals a good deal.
        cells = (person[part] - person[part][0]) * (regression.blocks + 1) + regression.drawn.action[part]
        weights = regression.weights[part]
        totals = np.bincount(cells, weights).clip(1e-300)
        for column in block:
            size = np.abs(column).max()
            column -= (np.bincount(cells, weights * column) / totals)[cells]
            column *= np.abs(column).max() > 1e-9 * size  # what is constant in a cell must leave no rounding behind
        return np.asarray((block * np.sqrt(weights)).T)

    sums, count = LeastSquares(rows, regression.starts), len(controls)
    # `rest` turns a row into its last five columns, less what the controls explain of them.
    kept = independent_columns(sums.products[:count, :count])
    rest = np.eye(count + 5)[:, count:]
    rest[kept] = -np.linalg.solve(sums.products[np.ix_(kept, kept)], sums.products[kept, count:])
    own = np.concatenate([(rest.T @ products @ rest)[:, :2, 2:] for _, products in sums.own_products()])
    total = own.sum(axis=0)
    if not np.linalg.cond(total[:, :2]) < 1e8:
        return untold
    estimate = np.linalg.solve(total[:, :2], total[:, 2])
    moves, fragile = influences(total[:, :2], own[..., :2], own[..., 2] - own[..., :2] @ estimate)
    if fragile.any():
        return untold
    return t_table(estimate, np.sqrt((moves**2).sum(axis=0)), people - 1).drop(columns="t").set_axis(TERMS)


def _dosages(regression: Regression, decay: float) -> Floats:
    """At the regression's rows: x, and the same sum of the probabilities. They are histories like any other."""
    keys = {
        "name": "fatigue",
        "slots_per_day": regression.study.slots_per_day,
        "outcome": {"range": [0, 1]},
        "inputs": {"chance": {"range": [0, 1]}},
        "history": {"sends": {"of": "sent", "decay": decay}, "due": {"of": "chance", "decay": decay}},
        "policy": {"allocation": {"rule": "fixed", "probabilities": [0.5]}},
    }
    trial = regression.trial.assign(chance=regression.trial["probability"])
    return histories(trial, study_from_keys(keys, "--decay"))[regression.used].T
