import itertools
from contextlib import ExitStack

import pytest

from service.trial.trial import start_trial
from tests.service.driver import Driver
from tests.service.servers import Postgres, Server, postgres_binaries
from tests.service.tables import give_tables

pytest.register_assert_rewrite(*(f"tests.service.trial.{name}" for name in ("capping", "lives", "plain_trial")))


@pytest.fixture(scope="session")
def postgres():
    """Shared by the tests. One that stops it must start it again."""
    if not postgres_binaries():
        pytest.skip("PostgreSQL's binaries are not installed")
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request):
    """Tests run on both databases, unless they parametrize this themselves."""
    return request.param


@pytest.fixture
def new_database(backend, request, tmp_path):
    """Gives the URL of another empty database at each call."""
    if backend == "sqlite":
        numbers = itertools.count()
        yield lambda: f"sqlite:///{tmp_path}/trial{next(numbers)}/stepcue.db"
        return
    postgres, urls = request.getfixturevalue("postgres"), []
    yield lambda: urls.append(postgres.new_database()) or urls[-1]
    for url in urls:
        postgres.give_back(url)


@pytest.fixture
def database_url(new_database, monkeypatch):
    """An empty database, which commands run by `cli` use too."""
    url = new_database()
    monkeypatch.setenv("STEPCUE_DATABASE_URL", url)
    return url


@pytest.fixture
def start(database_url, tmp_path, seeded_secret):
    """Starts a trial in this process, by default a rehearsal on `database_url`, and gives its `Driver`."""
    with ExitStack() as stack:

        def start(study=None, rehearsal=True, url=None, **options):
            url = url or give_tables(database_url)
            return Driver(stack.enter_context(start_trial(url, study, rehearsal)), tmp_path, **options)

        yield start


@pytest.fixture
def api(start):
    """A rehearsal of the built-in study."""
    return start()


@pytest.fixture
def real(start):
    """A real trial of the built-in study. Its clock stands at noon, UTC, of day 0."""
    return start(rehearsal=False)


@pytest.fixture
def serve(database_url, tmp_path):
    """Starts `stepcue serve` with two workers and these options on `database_url`, and gives its `Server`."""
    with ExitStack() as stack:
        yield lambda *options, **details: stack.enter_context(Server(database_url, tmp_path, *options, **details))
