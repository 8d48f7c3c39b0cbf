from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.crashes.ordeal import differing
from tests.service.crashes.phones import Phones
from tests.service.driver import on


@pytest.mark.parametrize("backend", ["postgresql"])
def test_two_servers_race_for_the_same_points_while_both_update(api, serve, cli):
    ids = [f"p{number}" for number in range(24)]
    for id in ids:
        api.enrol(id)
    servers = [serve("--rehearsal"), serve("--rehearsal")]

    def update(server, day):
        return server.client.post("/v1/updates", json={"through": str(on(day))}).raise_for_status().json()

    with Phones(servers[0].port, ids, 0) as one, Phones(servers[1].port, ids, 100) as other:
        for day in range(8):
            one.wait_for_decisions(30)
            other.wait_for_decisions(30)
            one.day = other.day = day + 1
            with ThreadPoolExecutor() as pool:
                assert not any(done["failures"] for done in pool.map(update, servers, [day, day]))

    assert not (one.faults or other.faults or one.refusals or other.refusals)
    live = [{point: said[:3] for point, said in p.decisions.items() if said[2] != "fallback"} for p in (one, other)]
    both = live[0].keys() & live[1].keys()
    assert len(both) > 30
    assert differing(*({point: said[point] for point in both} for said in live)) == 0
    found = cli("audit", "--json")
    assert found["posteriors"] >= 8 * len(ids)
    assert len(api.export()) == len(one.decisions | other.decisions)
