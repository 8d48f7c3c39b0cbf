"""No command destroys what it was given, or leaves participants' rows for others to read."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import click
import pyarrow as pa
import pytest

from service.trial.trial import start_trial
from stepcue.command import MODULES, main
from stepcue.errors import StepcueError
from stepcue.options import NamedFile
from stepcue.tables import write_table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STEPCUE_DATABASE_URL", raising=False)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", MODULES)
def test_every_file_that_a_command_names_is_guarded(name):
    command = main.get_command(None, name)
    for parameter in (p for each in (command, *getattr(command, "commands", {}).values()) for p in each.params):
        assert isinstance(parameter.type, NamedFile) or not isinstance(parameter.type, click.Path | click.File)


def test_an_output_replaces_no_input_and_no_other_output_under_any_name(cli):
    Path("mine.csv").write_text("my only copy")
    Path("soft.csv").symlink_to("mine.csv")
    Path("hard.csv").hardlink_to("mine.csv")
    cli("init")
    before = contents()
    for alias in ("mine.csv", "./mine.csv", Path("mine.csv").resolve(), "soft.csv", "hard.csv"):
        assert "is also an input" in cli("effect", "mine.csv", "--report", alias, fails=True)
    assert "is also an input" in cli("fit", "mine.csv", "--write-study", "study.toml", "--study=study.toml", fails=True)
    assert "two outputs" in cli("export", "new.csv", "--write-study", "./new.csv", fails=True)
    os.mkfifo("pipe")
    assert "not an ordinary file" in cli("init", "pipe", "--force", fails=True)
    assert contents() == before


def test_no_output_replaces_a_services_files_and_only_a_backup_replaces_a_backup(cli):
    with start_trial("sqlite:///stepcue-data/stepcue.db"):
        Path("stepcue-data/admin-token").write_text("a-token")
    cli("backup", "copy.db")
    cli("backup", "copy.db")
    Path("link.toml").symlink_to("stepcue-data/stepcue.db")
    before = contents()
    names = ("stepcue.db", "stepcue.db-wal", "stepcue.db-shm", "stepcue.db-write.lock", "admin-token")
    for path in ("link.toml", *(f"stepcue-data/{name}" for name in names)):
        assert "cannot write" in cli("export", "trial.csv", "--write-study", path, fails=True)
        assert "cannot write" in cli("backup", path, fails=True)
    assert "it is a database" in cli("init", "copy.db", "--force", fails=True)
    Path("copy.csv").symlink_to("copy.db")
    with pytest.raises(StepcueError, match="it is a database"):
        write_table("copy.csv", pa.schema([]), [])
    Path("copy.csv").unlink()
    assert contents() == before


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "xlsx"])
def test_a_table_is_for_its_owners_eyes_only(ending):
    (path := Path(f"trial.{ending}")).touch(mode=0o644)
    batch = pa.record_batch({"participant": ["ann"]})
    write_table(path, batch.schema, [batch])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_output_is_utf_8_where_the_system_would_choose_windows_1252():
    command = [sys.executable, "-m", "stepcue", "init", "研究−1.toml"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "Wrote 研究−1.toml" in printed.decode()
