"""The short form of `benchmarks/service/crashes.py`."""

import pytest

from tests.service.crashes.full_disk import can_mount, run_on_full_disk
from tests.service.crashes.ordeal import ordeal

NOTHING = {"decisions": 0, "outcomes": 0, "replies": 0, "updates": 0, "audit": 0}


def assert_unharmed(result, outages):
    assert result["wrong"] == NOTHING
    assert min(result["decisions"], result["outcomes"], result["posteriors"]) > 50
    assert min(result["in_batches"], result["raced"]) > 5
    assert [(outage["refused"] >= 60, outage["without_retry_after"]) for outage in result["outages"]] == [
        (True, 0)
    ] * outages


def test_nothing_acknowledged_is_lost_when_processes_are_killed(backend, database_url, tmp_path, request):
    with ordeal(database_url, tmp_path) as going:
        for kill in (going.kill_a_worker, going.kill_the_update, going.kill_the_server):
            kill()
            going.work_a_while()
        if backend == "postgresql":
            going.restart_postgres(request.getfixturevalue("postgres"), "immediate")
    assert going.result["kills"] == {"worker": 1, "update": 1, "server": 1}
    assert going.result["cut_off"] > 0
    assert_unharmed(going.result, outages=int(backend == "postgresql"))


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_reckoning_sees_a_lost_outcome_and_a_changed_decision(database_url, tmp_path):
    with ordeal(database_url, tmp_path, size=60) as going:
        pass
    with going.trial.database.writing() as connection:
        first = "(participant, date, slot) = (SELECT participant, date, slot FROM outcomes LIMIT 1)"
        connection.exec_driver_sql(f"UPDATE decisions SET context = '{{}}' WHERE {first}")
        connection.exec_driver_sql(f"DELETE FROM outcomes WHERE {first}")
    going.reckon(tmp_path)
    going.trial.database.close()
    wrong = going.result["wrong"]
    assert (wrong["decisions"], wrong["outcomes"], wrong["audit"] > 0) == (1, 1, True)


def test_a_full_disk_gets_503_until_there_is_room(backend, request):
    if not can_mount():
        pytest.skip("this user cannot mount a tmpfs in a namespace (unshare --map-root-user --mount)")
    if backend == "postgresql":
        request.getfixturevalue("postgres")  # skips without its binaries
    assert_unharmed(run_on_full_disk(backend), outages=1)
