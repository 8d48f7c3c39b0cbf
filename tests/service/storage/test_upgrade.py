import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import pytest
from sqlalchemy import MetaData, exc, make_url

from service.audit.audit import audit
from service.storage import connect as connecting
from service.storage.connect import connect
from service.trial.export import export
from stepcue.errors import StepcueError
from tests.service.storage.released import FOLDER, TRIALS, restore

REBUILD = """
    with op.batch_alter_table("participants", recreate="always" if op.get_bind().dialect.name == "sqlite" else "auto") as batch:
        batch.add_column(sa.Column("nickname", sa.Text()))
"""  # noqa: E501


@pytest.mark.parametrize("name", TRIALS)
def test_a_released_database_upgrades_audits_and_goes_on_as_the_release_would(name, start, database_url, tmp_path):
    restore(name, database_url)
    api, kept = start(rehearsal=False), json.loads((FOLDER / f"{name}.json").read_text())
    assert audit(api.trial).differences == []
    export(api.trial, tmp_path / "now.csv")
    then = pd.read_csv(FOLDER / f"{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv")[then.columns], then, check_exact=True)

    for call in kept["calls"]:
        api.trial.clock = lambda now=call["at"]: now
        token = next((token for id, token in kept["tokens"].items() if f"/{id}/" in call["path"]), None)
        reply = api.call(call["method"], call["path"], call["body"], **{"token": token} if token else {})
        if "decisions" in call["path"]:
            assert {key: reply[key] for key in call["reply"]} == pytest.approx(call["reply"], abs=1e-12), call
    assert audit(api.trial).differences == []
    api.enrol("newcomer", start=6)
    assert api.sql("SELECT key FROM participants WHERE id = 'newcomer'") == [(6,)]  # 5 was erased


@pytest.fixture
def next_migration(database_url, tmp_path, monkeypatch):
    """Fills the database, and gives a function that adds a migration with this body."""
    restore("0001/amended", database_url)
    connect(database_url).close()

    def add(body):
        folder = shutil.copytree(connecting.MIGRATIONS, tmp_path / "migrations")
        last = max(path.name[:4] for path in folder.glob("versions/[0-9]*.py"))
        header = f"import sqlalchemy as sa\nfrom alembic import op\nrevision, down_revision = '9000', '{last}'\n"
        (folder / "versions" / "9000_next.py").write_text(f"{header}def upgrade():{body}")
        monkeypatch.setattr(connecting, "MIGRATIONS", folder)

    return add


def contents(database):
    with closing(database), database.reading() as connection:
        (found := MetaData()).reflect(connection)
        return {name: sorted(map(tuple, connection.execute(one.select()))) for name, one in found.tables.items()}


def test_several_servers_at_once_rebuild_a_table_and_lose_nothing(next_migration, database_url, start):
    before = contents(connect(database_url))
    next_migration(REBUILD)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: contents(connect(database_url)), range(3)))
    widened = [(*row, None) for row in before["participants"]]
    assert len(before["decisions"]) > 50
    assert results == 3 * [before | {"participants": widened, "alembic_version": [("9000",)]}]

    api = start(rehearsal=False)
    api.enrol("newcomer")
    assert api.sql("SELECT key FROM participants WHERE id = 'newcomer'") == [(6,)]
    api.call("DELETE", "/v1/participants/ann")
    assert api.sql("SELECT count(*) FROM decisions WHERE participant = 1") == [(0,)]
    with pytest.raises(exc.IntegrityError):
        api.sql("UPDATE participants SET end_date = '2001-01-01'")


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM outcomes WHERE slot = 2", "rows of outcomes"),
        ("UPDATE outcomes SET participant = 77 WHERE participant = 1", "refer to nothing|foreign key"),
        ("UPDATE nowhere SET x = 0", "nowhere"),
    ],
)
def test_a_migration_that_fails_or_loses_rows_changes_nothing(next_migration, database_url, statement, cause):
    before = contents(database := connect(database_url))
    next_migration(f"{REBUILD}    op.execute('{statement}')")
    with pytest.raises(StepcueError, match=f"are unchanged: .*({cause})"):
        connect(database_url)
    assert contents(database) == before


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_user_who_may_not_create_or_read_tables_is_told_so(api, new_database):
    api.sql("DROP ROLE IF EXISTS visitor; CREATE ROLE visitor LOGIN")
    for url in (new_database(), api.trial.database.engine.url):
        with pytest.raises(StepcueError, match="GRANT CREATE") as refusal:
            connect(make_url(url).set(username="visitor").render_as_string(), create=True)
        assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("backend", ["postgresql"])
def test_urls_as_hosting_services_write_them(api, database_url, postgres):
    here = f"127.0.0.1:{postgres.port}"
    several = database_url.replace(here, f"{here},{here}")
    for url in (f"{database_url}?ssl=false", several, f"{several}?target_session_attrs=read-write"):
        with closing(connect(url)) as database:  # the nightly update is started with the URL as the engine has it
            connect(database.engine.url.render_as_string(hide_password=False)).close()
    for option, cause in {"ssl=true": "SSL was required", "ssl=maybe": "neither", "colour=red": '"colour"'}.items():
        with pytest.raises(StepcueError, match=cause):
            connect(f"{database_url}?{option}")
