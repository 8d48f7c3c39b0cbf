import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from policy import revise_study
from stepcue.errors import StepcueError
from tests.policy.designs import two_nudges
from tests.service.driver import on
from tests.service.trial.plain_trial import PlainTrial

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])


def cells(column):
    return [None if pd.isna(value) else value for value in column]


def test_a_table_of_components_options_arms_and_histories(start):
    api = start(study := two_nudges())
    columns = list(api.export())  # with no rows
    points = pd.DataFrame(PlainTrial(api, study, {"ann": "adaptive", "bob": "control"}).run(days=2))
    table = api.export()
    assert list(table) == columns
    day = [("walk", 1), ("diary", 1), ("walk", 2), ("walk", 3), ("walk", 4), ("diary", 2), ("walk", 5)]
    assert list(zip(table.component, table.slot, strict=True)) == 4 * day
    assert table.arm.tolist() == 14 * ["adaptive"] + 14 * ["control"]

    both = table.merge(points, on=["participant", "component", "day", "slot"], suffixes=("", "_sent"), validate="1:1")
    assert both.reason.tolist() == both.reason_sent.tolist()
    for row in both.to_dict("records"):
        options = study.focus(row["component"]).options
        assert cells([row["option"]]) == [(None, *options)[row["action_sent"]]]
        chances = {name[12:]: row[name] for name in columns if name.startswith("probability_") and row[name] >= 0}
        assert chances == pytest.approx(dict(zip(options, row["chances"], strict=True)), abs=1e-9)
    for name in ("outcome", "stress", "available", *study.history):
        np.testing.assert_allclose(both[name], both[f"{name}_sent"].astype(float), rtol=1e-9)


def test_cancelled_sends_replaced_decisions_and_points_through_a_pause_are_shown(start, study):
    api = start(revise_study(study, policy={"clip": [0.999, 0.999]}), rehearsal=False)
    api.enrol()
    api.decide()
    api.fall_back(available=False)
    api.decide(day=1)
    api.call("POST", "/v1/participants/ann/pause", {"date": str(on(1))})
    api.set_clock(3)
    api.call("POST", "/v1/participants/ann/resume")
    api.decide(day=3)
    api.put("ann", 2, 1, "/fallback", {"available": True, "context": {}, "action": 1, "study_version": 1})
    table = api.export()
    assert table.reason.tolist() == ["fallback", "randomized", "fallback", "randomized"]
    assert table.action.tolist() == [0, 1, 1, 1]
    assert cells(table.replaced_action) == [1, None, None, None]
    assert cells(table.cancelled) == [None, 1, 0, 0]
    assert cells(table.delivered) == [None, 0, 1, 1]
    assert cells(table.day) == [0, 1, None, 2]


@on_sqlite
def test_inputs_keep_their_names_and_missing_codes_become_empty_cells(start, study):
    inputs = {"Cancelled": {"range": [0, 9], "missing": ["NA", 99]}, "component": {"levels": ["x"], "missing": [-1]}}
    api = start(revise_study(study, inputs=inputs))
    api.enrol()
    for slot, values in enumerate([(0.1 + 0.2, "x"), ("NA", -1), (99, None)], start=1):
        api.decide(slot=slot, context=dict(zip(inputs, values, strict=True)))
    table = api.export()
    assert (cells(table.Cancelled), cells(table.component)) == ([0.1 + 0.2, None, None], ["x", None, None])
    assert "_cancelled" in table

    api.sql("UPDATE decisions SET context = '[]' WHERE slot = 2")
    with pytest.raises(StepcueError, match=f"participant ann .* {on(0)}, slot 2 is damaged"):
        api.export()


@on_sqlite
def test_it_needs_none_of_the_modules_that_windows_lacks(api, tmp_path):
    api.enrol()
    api.decide()
    script = "import sys; sys.modules.update(dict.fromkeys(sys.argv.pop().split()))\n"
    script += "from stepcue.command import main; main()"
    command = [sys.executable, "-c", script, "export", tmp_path / "out.csv", "fcntl grp pwd resource termios gunicorn"]
    subprocess.run(command, check=True)
    assert len(pd.read_csv(tmp_path / "out.csv")) == 1
