import re

import pytest

from policy import revise_study
from service.api.app import ROUTES
from service.nightly.amend import amend

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


def test_the_document_has_every_route_and_the_inputs_in_force(api, study):
    document = api.call("GET", "/openapi.json", token=None)
    assert sum(map(len, document["paths"].values())) == len(ROUTES)
    assert list(document["components"]["schemas"]["Context"]["properties"]) == list(study.inputs)
    amend(api.trial, revise_study(study, inputs={"mood": {"range": [1, 5]}}))
    assert "mood" in api.call("GET", "/openapi.json")["components"]["schemas"]["Context"]["properties"]


def test_the_page_loads_only_what_this_server_has(api):
    links = re.findall(r'(?:src|href)="(?!data:)([^"]+)', api.client.get("/docs").text)
    assert len(links) == 2
    for link in links:
        with api.client.get(f"/{link}") as asset:
            assert asset.status_code == 200
