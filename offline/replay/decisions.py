"""A sample of users' decisions as a table, for plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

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
    crowd, settings = run.world.crowd, run.settings
    cohort = crowd.cohort or 1
    users = min(len(crowd.sources), max(room // (crowd.tape.cells.shape[1] * cohort), 1) * cohort)
    trace = crowd.trace(settings, np.arange(users))
    table = pd.DataFrame({"user": trace.users, "day": trace.time // crowd.tape.slots_per_day, **trace.channels})
    table["best"] = np.where(table["effect"] > 0, crowd.limits[1], crowd.limits[0])
    table["expected_regret"] = (table["best"] - table["probability"]) * table["effect"]
    table["actual_regret"] = (table["best"] - table["action"]) * table["effect"]
    table["held_back"] = (table["dosage"] > settings.target) & (settings.strength > 0)

    names = ["intercept", *run.world.study.features]
    terms = [("effect" if at < settings.effects else "baseline", names[term]) for at, term in enumerate(settings.terms)]
    errors = (trace.coefficients - [run.world.coefficients[term] for term in terms]) ** 2
    return table.assign(error=errors.mean(axis=1), effect_error=errors[:, : settings.effects].mean(axis=1))
