"""An erasure reaches the copies that a database keeps for itself."""

import subprocess

import pytest

from tests.service.servers import wait_until

ID, STEPS = "a-rare-patient", 54321


def erase(api):
    api.call("DELETE", f"/v1/participants/{ID}")


@pytest.fixture
def enrolled(api):
    for id in (ID, "ann", "bob"):
        api.enrol(id)
        api.decide(id, context={"steps_yesterday": STEPS if id == ID else len(id) + ord(id[0])})
    return api


@pytest.mark.parametrize("backend", ["sqlite"])
def test_an_erasure_during_a_read_leaves_sqlites_files_when_the_read_ends(enrolled):
    database = enrolled.trial.database

    def traces():
        # Another process reads them, since closing the files here would drop this one's locks.
        return subprocess.run(["grep", "-rqE", f"{ID}|{STEPS}", database.path.parent]).returncode == 0

    with database.reading() as reader:
        assert reader.exec_driver_sql("SELECT count(*) FROM participants").scalar() == 3
        erase(enrolled)
        enrolled.decide(slot=2, status=201)
        assert traces()
    wait_until(lambda: not traces(), 10)


@pytest.mark.parametrize("backend", ["postgresql"])
def test_the_planner_forgets_its_samples_and_takes_no_more(enrolled):
    def traces():
        samples = str(enrolled.sql("SELECT most_common_vals::text, histogram_bounds::text FROM pg_stats"))
        return ID in samples, f":{STEPS}" in samples

    enrolled.sql("ANALYZE participants, decisions")
    assert traces() == (True, True)
    with enrolled.trial.database.reading() as reader:
        reader.exec_driver_sql("SELECT FROM participants")
        erase(enrolled)
    wait_until(lambda: traces() == (False, False), 10)
    enrolled.enrol(ID)
    enrolled.sql("ANALYZE participants, decisions")
    assert traces() == (False, False)
    enrolled.decide(slot=2, status=201)


@pytest.mark.parametrize("backend", ["postgresql"])
def test_an_analysts_view_does_not_keep_an_id_in_the_samples(enrolled):
    samples = "SELECT histogram_bounds::text FROM pg_stats WHERE (tablename, attname) = ('participants', 'id')"
    enrolled.sql("CREATE VIEW ids AS SELECT id FROM participants; ANALYZE participants")
    assert ID in enrolled.sql(samples)[0][0]
    erase(enrolled)
    assert enrolled.sql(samples) == [("{ann,bob}",)]
