"""A sample of users' decisions as a table, for plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from offline.replay.best import best_rule
from offline.replay.runs import Run

MAX_DECISIONS = 300_000


def sample_decisions(runs: Sequence[Run]) -> pd.DataFrame:
    """Every decision of each run's first users, as many as fit `MAX_DECISIONS` in whole cohorts."""
    tables = [_decisions(run, MAX_DECISIONS // len(runs)) for run in runs]
    return pd.concat(table.assign(user=table["user"] * len(runs) + index) for index, table in enumerate(tables))


def running_total(decisions: pd.DataFrame, column: str) -> pd.DataFrame:
    """Each user's sum so far: a row for each day, and a column for each user."""
    return decisions.groupby(["day", "user"])[column].sum().unstack(fill_value=0).cumsum()


def _decisions(run: Run, room: int) -> pd.DataFrame:
    users, policy, world = run.users, run.policy, run.users.world
    cohort = users.cohort or 1
    fitting = int(np.searchsorted(np.cumsum(users.decisions[:room]), room)) // cohort
    first = np.arange(min(len(users.sources), max(fitting, 1) * cohort))
    rule = best_rule(users)
    trace, best = users.trace(policy, first), users.trace(rule.policy, first, threshold=rule.threshold).channels
    table = pd.DataFrame({"user": trace.users, "day": trace.time // world.study.slots_per_day, **trace.channels})
    table["best"] = best["probability"]
    table["sent"] = table["action"] > 0
    table["expected_regret"] = best["gain"] - table["gain"]
    table["actual_regret"] = best["gain"] - table["actual_gain"]
    table["held_back"] = (table["dosage"] > policy.settings.target) & (policy.settings.strength > 0)

    truth = [world.coefficients.get((term.part, term.option, term.name), np.nan) for term in policy.terms]
    errors = pd.DataFrame((trace.coefficients - truth) ** 2)
    return table.assign(error=errors.mean(axis=1), effect_error=errors.iloc[:, : policy.settings.effects].mean(axis=1))
