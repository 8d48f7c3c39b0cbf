"""Who took part, and how many of their decision points were available, sent to and measured."""

import numpy as np
import pandas as pd

MAX_PERIODS = 30
HEADERS = {
    "participants": "Participants",
    "days": "Days",
    "points": "Decision points",
    "available": "Available",
    "sent": "Sends",
    "sends_per_day": "Sends a person a day",
    "probability": "Mean probability",
    "send_rate": "Sent, where available",
    "missing": "Outcome missing, where available",
}
SHARES = ["available", "probability", "send_rate", "missing"]


def by_person_and_day(rows: pd.DataFrame, arms: bool) -> pd.DataFrame:
    """One component's rows added up to a row for each participant's day, from which all other counts are made."""
    person, day, available = pd.factorize(rows["participant"])[0], rows["day"].to_numpy(), rows["available"].to_numpy()
    firsts = np.flatnonzero(np.r_[True, (np.diff(person) != 0) | (np.diff(day) != 0)])
    columns = {
        "points": np.ones(len(rows), np.int64),
        "available": available,
        "sent": (rows["action"].to_numpy() > 0).astype(np.int64),
        "probability": rows["probability"].to_numpy(),
        "missing": available * rows["outcome"].isna().to_numpy(),
    }
    days = rows[["participant", "day", *["arm"] * arms]].iloc[firsts].reset_index(drop=True)
    days.attrs = {}
    return days.assign(person=person[firsts], **{name: np.add.reduceat(c, firsts) for name, c in columns.items()})


def counts(days: pd.DataFrame, by: pd.Series) -> pd.DataFrame:
    """The columns of `HEADERS`, for each group of the participants' days."""
    groups = days.groupby(by, sort=False)
    sums = groups[["points", "available", "sent", "probability", "missing"]].sum()
    available = sums["available"].where(sums["available"] > 0)
    table = {
        "participants": groups["person"].nunique(),
        "days": groups["day"].nunique(),
        "points": sums["points"],
        "available": sums["available"] / sums["points"],
        "sent": sums["sent"],
        "sends_per_day": sums["sent"] / groups.size(),
        "probability": sums["probability"] / available,
        "send_rate": sums["sent"] / available,
        "missing": sums["missing"] / available,
    }
    return pd.DataFrame(table)


def over_time(days: pd.DataFrame) -> pd.DataFrame:
    """The counts from each `first_day` to its `last_day`: by day in a short trial, and else by one or more weeks."""
    length = int(np.ptp(days["day"])) + 1
    step = 1 if length <= 14 else 7 * -(-length // (7 * MAX_PERIODS))
    table = counts(days, days["day"] // step * step).sort_index().reset_index(names="first_day")
    table.insert(1, "last_day", np.minimum(table["first_day"] + step - 1, days["day"].max()))
    return table.drop(columns="days")
