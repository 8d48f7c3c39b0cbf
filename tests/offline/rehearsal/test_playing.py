from pathlib import Path

import pandas as pd
import pytest

from offline import personalization, read_trial, rehearse, sample_trial, write_trial
from offline.rehearsal.server import TOKEN_FILE
from policy import parse_study, revise_study, write_study
from stepcue.errors import StepcueError
from tests.offline.tables.test_sample import OTHER
from tests.service.servers import ADMIN_TOKEN, Server, free_port

STUDY = revise_study(parse_study(OTHER), policy={"clip": (0.1, 0.9), "pooling": True})


@pytest.fixture(autouse=True)
def no_token(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STEPCUE_ADMIN_TOKEN", raising=False)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It runs a study other than the built-in one, and lets a phone make few requests."""
    folder = tmp_path_factory.mktemp("rehearsal")
    write_study(STUDY, folder / "study.toml")
    options = ("--rehearsal", "--study", "study.toml")
    with Server(f"sqlite:///{folder}/trial.db", folder, *options, environment={"STEPCUE_RATE_LIMIT": "5"}) as server:
        yield server


def test_the_server_gets_the_table_and_the_analyses_take_its_export(server, cli, monkeypatch):
    trial = sample_trial(STUDY, participants=4, days=6)
    write_trial(trial, "trial.csv")
    TOKEN_FILE.parent.mkdir()
    TOKEN_FILE.write_text(f"{ADMIN_TOKEN}\n")
    first = cli("rehearse", "trial.csv", "--url", server.url, "--json")
    again = rehearse(trial, server.url)
    assert (first["rows"], first["repeated"], again.to_dict()["repeated"]) == (48, 0, 48)
    assert "48 decisions were already stored" in str(again)

    monkeypatch.setenv("STEPCUE_DATABASE_URL", server.environment["STEPCUE_DATABASE_URL"])
    cli("export", "export.csv")
    export, given = read_trial("export.csv", STUDY), trial.drop(columns=["probability", "action"])
    pd.testing.assert_frame_equal(export[given.columns], given)
    pd.testing.assert_frame_equal(export[["probability", "action"]], again.decisions[["probability", "action"]])
    assert personalization(export, STUDY, reruns=99).mismatch < 1e-6


def test_a_table_that_the_server_would_refuse_is_not_begun(server, cli):
    trial = sample_trial(STUDY, participants=1, days=2).assign(participant="late")
    write_trial(trial.assign(stress=[1, 1, 1, 11]), "trial.csv")
    assert "line 5: stress is 11" in cli(
        "rehearse", "trial.csv", "--url", server.url, "--token", ADMIN_TOKEN, fails=True
    )
    with pytest.raises(StepcueError, match="no column place"):
        rehearse(trial.drop(columns="place"), server.url, token=ADMIN_TOKEN)
    assert server.client.get("/v1/participants/late").status_code == 404


def test_any_ids_that_the_analyses_take(server):
    ids = ["a/b", "a b", "..", "张伟", "x" * 70, "x" * 71, "plain"]
    trial = sample_trial(STUDY, participants=len(ids), days=1).assign(participant=sorted(ids * 2))
    result = rehearse(trial, server.url, token=ADMIN_TOKEN)
    assert set(result.decisions["participant"]) == set(ids)
    assert (len(set(result.renamed.values())), result.to_dict()["repeated"]) == (6, 0)
    assert server.client.get(f"/v1/participants/{result.renamed['张伟']}").is_success
    assert rehearse(trial, server.url, token=ADMIN_TOKEN).to_dict()["repeated"] == len(trial)


def test_a_real_trial_is_left_alone():
    with Server(f"sqlite:///{Path.cwd()}/real.db", Path.cwd(), "--no-updates") as real:
        with pytest.raises(StepcueError, match="runs a real trial"):
            rehearse(sample_trial(participants=1), real.url, token=ADMIN_TOKEN)
        assert real.client.get("/v1/participants/sim1").status_code == 404


def test_trouble_reaching_the_server_is_named(server):
    trial = sample_trial(STUDY, participants=1, days=1)
    for url, token, message in [
        (server.url, None, "needs the server's admin token"),
        (server.url, "wrong", "answered GET /v1/study with 401"),
        (server.url.removeprefix("http://"), ADMIN_TOKEN, "expected an address such as"),
        (f"http://127.0.0.1:{free_port()}", ADMIN_TOKEN, "no answer from"),
    ]:
        with pytest.raises(StepcueError, match=message):
            rehearse(trial, url, token=token)
