import sys
from pathlib import Path

import pandas as pd
import pytest

from offline import read_trial
from offline.tables.analysis import analysis_rows
from policy import load_study, write_study
from policy.study_file import SHIPPED, shipped_study_text
from tests.policy.designs import two_nudges
from tests.service.servers import ADMIN_TOKEN, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    for name in SHIPPED:
        (folder / f"{name}.toml").write_text(shipped_study_text(name), encoding="utf-8")
    write_study(two_nudges(), folder / "two-nudges.toml")
    with Server("", folder, command=[sys.executable, Path(__file__).with_name("every_study.py")]) as server:
        yield server


@pytest.mark.parametrize("name", [*SHIPPED, "two-nudges"])
def test_from_a_made_up_trial_to_its_effect(server, cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPCUE_DATABASE_URL", f"sqlite:///{server.folder / name}.db")
    study, given = load_study(server.folder / f"{name}.toml"), ("--study", server.folder / f"{name}.toml", "--json")
    days = 3 if study.arms else max(2, 8 // study.slots_per_day)
    made = cli("sample-trial", "made.csv", "--participants", 12 if study.arms else 5, "--days", days, *given)
    played = cli("rehearse", "made.csv", "--url", f"{server.url}/{name}", "--token", ADMIN_TOKEN, "--json")
    cli("audit")
    cli("export", "export.csv")
    export, table = read_trial("export.csv", study), read_trial("made.csv", study)
    assert (played["rows"], played["sent"]) == (made["rows"], (export["action"] > 0).sum())
    same = ["participant", "day", "slot", "outcome", *study.inputs, *["arm"] * bool(study.arms)]
    pd.testing.assert_frame_equal(export[same], table[same])

    for component in study.names:
        # A day's outcomes are uploaded at night, so only the other histories were known at once.
        known = [name for name, history in study.history.items() if history.of != "outcome"]
        stored, _ = analysis_rows(export, study, component=component)
        worked_out, _ = analysis_rows(export.drop(columns=known), study, component=component)
        pd.testing.assert_frame_equal(worked_out[known], stored[known])
    assert cli("check", "export.csv", *given)["send_rates"]["problem"] is None
    randomized = stored if len(study.names) == 1 else export[export["component"] == study.component]
    analysed = ((randomized["probability"] > 0) & randomized["outcome"].notna()).sum()
    assert cli("effect", "export.csv", "--scale", "difference", *given)["rows"] == analysed
    assert cli("simulate", "export.csv", "--users", 32, *given)["conclusion"]
