import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from offline.tables.trial import read_trial
from policy import load_study, revise_study, write_study
from service.settings import read_settings
from tests import plain
from tests.service.servers import postgres_binaries

sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])


def test_init_writes_the_built_in_study_and_keeps_an_edited_one(cli, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("init")
    assert load_study("study.toml") == study
    assert "exists already" in cli("init", fails=True)
    cli("init", "--force")


def test_serving_a_different_study_is_refused_with_the_difference(api, cli, study, tmp_path):
    api.enrol()
    write_study(revise_study(study, policy={"gamma": 0.5}), tmp_path / "other.toml")
    for command in (["serve", "--rehearsal", "--port", 0], ["update"]):
        assert "-gamma = 1.0\n+gamma = 0.5" in cli(*command, "--study", tmp_path / "other.toml", fails=True)
    cli("init", tmp_path / "same.toml")
    cli("update", "--study", tmp_path / "same.toml")


def test_a_trial_with_nobody_enrolled_takes_a_different_study(api, start, study):
    other = revise_study(study, policy={"gamma": 0.5})
    assert api.trial.is_new()
    assert start(other).trial.current().study == other
    assert api.trial.current().study == other, "a server that was running follows"
    api.enrol()
    assert not api.trial.is_new()


def test_a_rehearsal_is_never_served_as_a_real_trial(api, cli):
    assert "holds a rehearsal" in cli("serve", "--port", 0, fails=True)


def test_a_real_trial_is_never_served_as_a_rehearsal(real, cli):
    assert "holds a real trial" in cli("serve", "--port", 0, "--rehearsal", fails=True)


@sqlite_only
def test_a_port_in_use_is_named_before_any_database_is_made(database_url, cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in cli("serve", "--port", taken.getsockname()[1], fails=True)
    assert not list(tmp_path.iterdir())


def test_other_commands_make_no_database(database_url, cli, tmp_path):
    for command in (["update"], ["audit"], ["export", tmp_path / "out.csv"]):
        assert "there is no trial" in cli(*command, fails=True)
    assert not list(tmp_path.iterdir())


def test_a_wrong_database_url_is_explained_without_its_password(cli, monkeypatch, tmp_path):
    (tmp_path / "text.db").write_text("not a database, but long enough to be taken for one " * 20)
    for url, cause in {
        "trial.db": "is not a URL",
        "mysql://me:hunter2@127.0.0.1/trial": "is for mysql",
        "sqlite://": "nothing would be kept",
        f"sqlite:///{tmp_path}/text.db": "not a database",
        f"postgres://me:hunter2@/trial?host={tmp_path}": "is unavailable",
    }.items():
        monkeypatch.setenv("STEPCUE_DATABASE_URL", url)
        message = cli("update", fails=True)
        assert (cause in message, "hunter2" in message) == (True, False), message


@sqlite_only
def test_the_generated_token_and_the_database_are_private(api, monkeypatch):
    monkeypatch.delenv("STEPCUE_ADMIN_TOKEN", raising=False)
    settings = read_settings()
    assert len({settings.provide_admin_token() for _ in range(2)}) == 1
    assert settings.admin_token_file.parent == api.trial.database.path.parent
    for path in (
        settings.admin_token_file,
        *api.trial.database.path.parent.glob("stepcue.db-wal"),
        api.trial.database.path,
    ):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_every_format_of_export_reads_back_the_same_in_any_batches(api, cli, study, tmp_path, monkeypatch):
    rng = np.random.default_rng(9)
    people = {id: plain.random_rows(rng, 2) for id in ("007", "1e5", "7")}
    for id in people:
        api.enrol(id)
    api.play(people)
    whole = api.export()
    monkeypatch.setattr("service.trial.batches.BATCH_BYTES", 1)
    for ending in ("csv", "tsv", "parquet", "xlsx"):
        assert cli("export", tmp_path / f"out.{ending}", "--json")["rows"] == sum(map(len, people.values()))
        table = read_trial(tmp_path / f"out.{ending}", study)
        table = table.sort_values("participant", kind="stable")
        assert table.participant.tolist() == whole.participant.tolist()
        for column in ("day", "slot", "probability", "action", "outcome", "temperature"):
            np.testing.assert_allclose(table[column], whole[column], rtol=1e-15)
    cli("export", tmp_path / "out.csv", "--write-study", tmp_path / "served.toml")
    assert load_study(tmp_path / "served.toml") == study


@sqlite_only
def test_a_backup_taken_under_load_restores_and_passes_the_audit(api, start, cli, tmp_path, monkeypatch):
    token, rows, busy = api.enrol(), plain.random_rows(np.random.default_rng(10), 25), Event()
    api.play({"ann": rows[rows.day < 5]})
    with ThreadPoolExecutor() as pool:
        playing = pool.submit(lambda: busy.set() or api.play({"ann": rows[rows.day >= 5]}))
        busy.wait()
        cli("backup", tmp_path / "copy.db")
        playing.result()
    assert [path.name for path in tmp_path.glob("*copy*")] == ["copy.db"]
    assert stat.S_IMODE((tmp_path / "copy.db").stat().st_mode) == 0o600
    assert "in use" in cli("backup", api.trial.database.path, fails=True)

    monkeypatch.setenv("STEPCUE_DATABASE_URL", url := f"sqlite:///{tmp_path}/copy.db")
    assert cli("audit", "--json")["decisions"] >= (rows.day < 5).sum()
    assert start(url=url).decide(token=token, status=200) == api.decide()


@pytest.mark.parametrize("backend", ["postgresql"])
def test_postgresql_is_backed_up_by_pg_dump_and_the_restored_copy_passes_the_audit(
    api, cli, database_url, new_database, monkeypatch
):
    api.enrol()
    api.play({"ann": (rows := plain.random_rows(np.random.default_rng(11), 3))})
    assert "pg_dump" in cli("backup", "copy.db", fails=True)
    dump = subprocess.check_output([postgres_binaries() / "pg_dump", "--format=custom", database_url])
    subprocess.run([postgres_binaries() / "pg_restore", "--dbname", url := new_database()], input=dump, check=True)
    monkeypatch.setenv("STEPCUE_DATABASE_URL", url)
    assert cli("audit", "--json")["decisions"] == len(rows)
