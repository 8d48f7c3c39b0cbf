import json
import re

import pytest

from policy import revise_study
from policy.study_file import SHIPPED, shipped_study
from service.api.app import ROUTES
from service.nightly.amend import amend
from tests.policy.designs import two_nudges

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


def parts(schema):
    if isinstance(schema, dict):
        yield schema
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from parts(inner)


def test_every_type_is_one_that_a_generated_client_can_use(start, study):
    codes = {"place": {"levels": ["in", "out"], "missing": [9, "skipped"]}, "mood": {"range": [1, 5], "missing": ["?"]}}
    document = start(revise_study(study, inputs=codes)).call("GET", "/openapi.json")
    for part in parts(document):
        assert part.get("type") != "number" or part["format"] == "double"
        assert all(isinstance(value, str) for value in part.get("enum", ()))
        assert len([kind for kind in part.get("anyOf", ()) if kind != {"type": "null"}]) <= 1
    schemas = document["components"]["schemas"]
    assert (
        schemas["Decision"]["properties"]["action"].items() >= {"type": "integer", "minimum": 0, "maximum": 1}.items()
    )
    assert "-1024" in schemas["Context"]["properties"]["temperature"]["description"]
    assert not re.search(r'"(option|arm|cap)":|/components/(?!schemas)', json.dumps(document))


@pytest.mark.parametrize("name", ["heartsteps", "drink-less", "two-nudges"])
def test_the_examples_are_accepted_as_they_stand_in_the_order_of_the_page(start, name):
    study = shipped_study(name) if name in SHIPPED else two_nudges()
    api = start(study, rehearsal=False)
    document = api.call("GET", "/openapi.json")
    sections = [tag["name"] for tag in document["tags"]]
    listed = [(path, method, it) for path, methods in document["paths"].items() for method, it in methods.items()]
    listed.sort(key=lambda entry: sections.index(entry[2]["tags"][0]))
    assert listed[0][2]["operationId"] == "enrol"
    slots = set()
    for path, method, operation in listed:
        parameters = {each["name"]: each for each in operation.get("parameters", []) if each["in"] == "path"}
        slots |= {parameters["slot"]["schema"]["maximum"]} if "slot" in parameters else set()
        body = (
            operation["requestBody"]["content"]["application/json"]["example"] if "requestBody" in operation else None
        )
        reply = api.call(method.upper(), path.format(**{k: v["example"] for k, v in parameters.items()}), body)
        assert all(result["status"] < 300 for result in (reply or {}).get("results", []))
    assert slots == {keys.slots_per_day for keys in study.components.values()}
