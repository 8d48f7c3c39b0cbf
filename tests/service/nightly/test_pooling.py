import numpy as np
import pytest

from policy import Observations, Sampler, revise_study
from policy.pooling import estimate_population, pooled_posteriors
from service.audit.audit import audit
from service.nightly.amend import amend
from tests import plain
from tests.service.nightly.test_update import latest


@pytest.fixture
def pooled(study):
    return revise_study(study, policy={"pooling": True})


def play_cohort(api):
    rng = np.random.default_rng(8)
    for first, id in enumerate("abc"):
        api.enrol(id, start=first)
    api.play(
        {id: (rows := plain.random_rows(rng, 5 - first)).assign(day=rows.day + first) for first, id in enumerate("abc")}
    )


def from_the_export(api, study):
    """The population, and each participant's statistics, made in one go."""
    sampler, taught = Sampler(study), api.export().query("available == 1").dropna(subset="outcome")
    sources = [
        sampler.encode(row["day"], row["slot"], row) for row in taught.replace({np.nan: None}).to_dict("records")
    ]
    owner = taught.participant.map("abc".index)
    statistics = sampler.statistics(
        3, Observations(owner, taught.day, sources, taught.action, taught.probability, taught.outcome)
    )
    return sampler, estimate_population(sampler, statistics), statistics


@pytest.mark.parametrize("amended", [False, True], ids=["from the start", "by amendment"])
def test_a_staggered_cohort_and_a_newcomer_get_the_pooled_posteriors(start, study, pooled, amended):
    api = start(study if amended else pooled)
    play_cohort(api)
    amend(api.trial, pooled)
    sampler, population, statistics = from_the_export(api, pooled)
    api.enrol("new", start=5)
    expected = pooled_posteriors(sampler, population, np.vstack([statistics, 0 * statistics[0]]))
    np.testing.assert_allclose([latest(api, id) for id in ("a", "b", "c", "new")], expected, rtol=0, atol=1e-10)
    sources = sampler.encode(20, 1, {})
    probability = api.decide("new", day=25)["probability"]
    assert probability == pytest.approx(sampler.probability(expected[-1], 0, sources, 0), abs=1e-10)
    assert probability != pytest.approx(sampler.probability(sampler.prior, 0, sources, 0), abs=1e-6)
    api.update(5)
    assert api.update(5)["posteriors"] == 0
    assert audit(api.trial).differences == []


def test_after_an_erasure_the_others_are_still_checked_against_the_stored_population(start, pooled):
    api = start(pooled)
    play_cohort(api)
    api.call("DELETE", "/v1/participants/a")
    api.update(5)
    assert api.sql("SELECT participants FROM populations ORDER BY version")[-2:] == [(3,), (2,)]
    assert audit(api.trial).differences == []
    [(numbers,)] = api.sql("SELECT numbers FROM populations WHERE version = 4")
    api.sql("UPDATE populations SET numbers = :new WHERE version = 4", new=(np.frombuffer(numbers) * 1.001).tobytes())
    assert {difference.participant for difference in audit(api.trial).differences} == {"b", "c"}


@pytest.mark.parametrize("pooling", [True, "full"])
def test_an_erased_participant_leaves_the_population_though_nobody_brings_news(start, study, pooling):
    api = start(study := revise_study(study, policy={"pooling": pooling}), rehearsal=False)
    for id, value in {"a": 10, "b": 200, "c": 9000}.items():
        api.enrol(id, end=0)
        api.decide(id)
        api.outcome(id, value=value)
    api.set_clock(1)
    api.update()
    api.call("DELETE", "/v1/participants/c")
    assert api.update()["posteriors"] == 2
    sampler, population, statistics = from_the_export(api, study)
    expected = pooled_posteriors(sampler, population, statistics[:2])
    np.testing.assert_allclose([latest(api, id) for id in "ab"], expected, rtol=0, atol=1e-10)
    assert api.update()["posteriors"] == 0
    assert audit(api.trial).differences == []

    for id in "ab":
        api.call("DELETE", f"/v1/participants/{id}")
    api.update()
    api.enrol("new", start=1)
    np.testing.assert_allclose(latest(api, "new")[sampler.means], sampler.prior[sampler.means], rtol=0, atol=1e-10)


def test_a_real_trial_estimates_the_population_once_for_each_night_that_falls(start, pooled):
    api = start(pooled, rehearsal=False)
    for id, zone in {"a": "Asia/Kolkata", "b": "Asia/Karachi", "c": "UTC"}.items():
        api.enrol(id, zone)
        api.decide(id)
        api.outcome(id)
    api.update()
    assert (latest(api, "a") == api.trial.current().component().prior).all()  # there is nothing to pool yet
    estimates = "SELECT participants FROM populations ORDER BY version"
    for hour, expected in (21.5, [1]), (22, [1]), (27, [1, 3]):
        api.set_clock(0, hour)
        assert api.update()["posteriors"] == 1
        assert [count for (count,) in api.sql(estimates)] == expected
    api.set_clock(1)
    api.outcome("a", value=9000)
    before = latest(api, "a")
    api.update()
    assert (latest(api, "a") != before).any()
    assert len(api.sql(estimates)) == 2
    assert audit(api.trial).differences == []
