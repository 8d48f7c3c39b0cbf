import json

import pandas as pd
import pytest

from service.monitoring.counts import Layout
from service.nightly.update import count_due
from tests.service.monitoring.staged import WELL, enrol_and_live, examine, live
from tests.service.storage.released import FOLDER, TRIALS, restore


@pytest.mark.parametrize("name", TRIALS)
def test_the_first_update_of_a_released_database_counts_each_week_from_the_log(name, start, database_url):
    restore(name, database_url)
    api, log = start(rehearsal=False), pd.read_csv(FOLDER / f"{name}.csv", parse_dates=["date"])
    api.trial.clock = lambda: json.loads((FOLDER / f"{name}.json").read_text())["calls"][0]["at"]
    api.sql("UPDATE decisions SET probability = 0.999 WHERE participant = 1 AND day = 0 AND available")
    assert count_due(api.trial) == 4
    assert api.update()["participants"] < 4  # most have nothing to learn
    assert count_due(api.trial) == 0

    stored = api.sql("SELECT id, last_date, counts FROM participants JOIN weeks ON participant = key")
    assert len(stored) == 4
    for id, last, counts in stored:
        week, own = Layout(api.trial.current().study).unpack([counts]), log[log.participant == id]
        days = own.groupby("date").action.agg(["size", "sum"]).reindex(pd.date_range(end=last, periods=7), fill_value=0)
        assert [week[field].ravel().tolist() for field in ("asked", "sent")] == days.T.to_numpy().tolist()
    assert examine(api)[1]["ann"]["probabilities"][0] == "red"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_weeks_counted_from_the_log_equal_those_counted_night_by_night(real):
    habits = {"well": WELL, "untracked": WELL | {"outcomes": 0}, "unseen": WELL | {"shown": False}}
    enrol_and_live(real, habits, 8)
    before = real.sql("SELECT * FROM weeks ORDER BY participant")
    real.sql("DELETE FROM weeks")
    assert real.update()["posteriors"] == 0
    assert real.sql("SELECT * FROM weeks ORDER BY participant") == before

    real.sql("DELETE FROM weeks")
    live(real, habits, [8])  # now there is a day to learn as well
    level, cause = examine(real)[1]["untracked"]["outcomes"]
    assert (level, cause.endswith("missing in 7 days")) == ("red", True)
