"""A study team's whole road, by the commands alone: pilot, fit, tune, serve, rehearse, monitor, export, analyse."""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from offline import read_trial
from policy import load_study
from tests.printed import check_printed, examples
from tests.service.servers import ADMIN_TOKEN, Server

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("first_draft", ["policy/studies/heartsteps.toml", "examples/mood.toml"])
def test_from_pilot_data_to_the_last_analysis(first_draft, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPCUE_DATABASE_URL", database := f"sqlite:///{tmp_path}/trial.db")
    cli("sample-trial", "pilot.xlsx", "--study", ROOT / first_draft, "--participants", 12, "--days", 14)
    cli("fit", "pilot.xlsx", "--study", ROOT / first_draft, "--write-study", "fitted.toml")
    cli("tune", "pilot.xlsx", "--study", "fitted.toml", "--users", 96, "--values", 4, "--cycles", 1)

    with Server(database, tmp_path, "--rehearsal", "--study", "tuned.toml") as server:
        cli("rehearse", "pilot.xlsx", "--url", server.url, "--token", ADMIN_TOKEN)
        cli("status", "--json")
        cli("audit")
        cli("export", "trial.csv", "--write-study", "served.toml")

    study = load_study("served.toml")
    pilot, trial = read_trial("pilot.xlsx", study), read_trial("trial.csv", study)
    assert study == load_study("tuned.toml")
    np.testing.assert_array_equal(trial.outcome, pilot.outcome)
    assert trial.query("available == 1").probability.between(*study.policy.clip).all()

    common = ("trial.csv", "--study", "served.toml", "--json")
    assert cli("effect", *common)["effect"]["intercept"]["se"] > 0
    assert cli("evaluate", *common)["conclusion"]
    assert cli("personalization", *common, "--reruns", 100)["conclusion"]
    assert cli("simulate", *common, "--users", 48)["decisions"] > 0
    cli("counterfactuals", *common, "--out", "cells.csv")
    cli("thin", "cells.csv", "--only", "control,treated", "--size", 10, "--out", "few.csv")
    assert len(Path("few.csv").read_text().splitlines()) == 11


def test_the_tutorial(cli, tmp_path, monkeypatch):
    page = ROOT / "docs/tutorial.md"
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(re.search(r"```toml\n(.*?)```", page.read_text(), re.S)[1])
    serving = shlex.split(re.search(r"^stepcue serve (.*)", page.read_text(), re.M)[1])
    with ExitStack() as stack:
        for _, code, shown in examples(page):
            if "stepcue rehearse" in code:
                defaults = {"STEPCUE_DATABASE_URL": "", "STEPCUE_ADMIN_TOKEN": ""}
                server = stack.enter_context(Server("", tmp_path, *serving, environment=defaults))
                code = code.replace("http://127.0.0.1:8000", server.url)
            check_printed(shown, "".join(cli(*shlex.split(line)[1:]) for line in code.splitlines()))
    assert "uniform" in Path("arms.html").read_text()
    assert "challenge" in Path("walk.html").read_text()
    assert {path.suffix for path in Path("paper").iterdir()} == {".csv", ".svg", ".pdf", ".txt"}
