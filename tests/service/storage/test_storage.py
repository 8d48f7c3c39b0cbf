import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import exc, inspect

from service.storage.connect import connect
from service.storage.schema import metadata
from stepcue.errors import StepcueError
from tests.service.servers import OTHER_SESSIONS


def test_the_migrations_make_the_schema(api):
    with api.trial.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert len(inspect(connection).get_check_constraints("decisions")) == 3


def test_the_database_itself_allows_one_decision_for_a_point(api):
    api.enrol()
    api.decide()
    with pytest.raises(exc.IntegrityError):
        api.sql("INSERT INTO decisions SELECT * FROM decisions")


def test_every_commit_is_synced_even_where_the_database_would_not(api, backend):
    database = api.trial.database
    if backend == "postgresql":
        api.sql(f"ALTER DATABASE {database.engine.url.database} SET synchronous_commit = off")
        database.close()
    question, answer = ("PRAGMA synchronous", 2) if backend == "sqlite" else ("SHOW synchronous_commit", "on")
    with database.cursor() as cursor:
        assert cursor.execute(question).fetchall() == api.sql(question) == [(answer,)]


def test_a_failed_transaction_leaves_nothing_and_a_reader_sees_one_moment(api):
    database, count = api.trial.database, "SELECT count(*) FROM participants"
    with database.reading() as reader:
        assert reader.exec_driver_sql(count).scalar() == 0
        api.enrol()
        assert reader.exec_driver_sql(count).scalar() == 0
    with pytest.raises(ZeroDivisionError), database.writing() as writer:
        writer.exec_driver_sql("DELETE FROM participants")
        raise ZeroDivisionError
    assert api.sql(count) == [(1,)]


def test_a_schema_from_a_newer_version_is_refused(api, database_url):
    api.sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StepcueError, match="newer Stepcue"):
        connect(database_url)


@pytest.mark.parametrize("backend", ["postgresql"])
def test_connections_lost_while_idle_cost_no_request(api):
    api.enrol()
    api.decide()
    assert api.sql(f"SELECT pg_terminate_backend(pid, 5000) {OTHER_SESSIONS}")
    api.decide(slot=2, status=201)
