import hashlib
import hmac
from datetime import date

import numpy as np
import pytest
from scipy import stats

from policy import parse_study, revise_study
from service.trial.decisions import decide
from service.trial.draws import uniform_draw
from service.trial.participants import get_participant
from tests import plain
from tests.service.driver import on


def test_a_retry_gets_the_stored_decision_whatever_has_happened_since(real):
    real.enrol()
    first = real.decide(context={"location": "home"}, status=201)
    assert real.decide(available=False, status=200) == first
    real.set_clock(30)
    real.update()
    assert real.decide(status=200) == first
    assert len(real.export()) == 1


def test_an_unavailable_point_is_logged_and_takes_an_outcome(api):
    api.enrol()
    assert api.decide(available=False) == {"action": 0, "probability": 0, "reason": "unavailable", "day": 0}
    api.outcome(status=200)
    assert api.export()[["available", "outcome"]].values.tolist() == [[0, 100]]


def test_absent_null_and_coded_inputs_are_all_missing(api):
    contexts = {"a": {}, "b": {"temperature": None, "location": None}, "c": {"temperature": -1024}}
    for id, context in contexts.items():
        api.enrol(id)
        api.decide(id, day=30, context=context)
    table = api.export()
    assert table.probability.nunique() == 1
    assert table[["temperature", "location"]].isna().all(axis=None)


def test_a_real_trial_takes_today_give_or_take_one_in_the_participants_zone(real):
    real.enrol(timezone="Pacific/Kiritimati", start=-5)  # where noon UTC is 02:00 tomorrow
    for day, status in {-1: 422, 0: 201, 1: 201, 2: 201, 3: 422}.items():
        reply = real.decide(day=day, status=status)
    assert f"today, which is {on(1)} in Pacific/Kiritimati" in reply["detail"]


def test_outside_the_study_nothing_is_sent_or_stored(api):
    api.enrol(start=2, end=3)
    for day, reason in {1: "not_started", 4: "ended"}.items():
        assert api.decide(day=day, status=200) == {"action": 0, "probability": 0, "reason": reason, "day": None}
    assert [api.decide(day=day, status=201)["day"] for day in (2, 3)] == [0, 1]
    assert len(api.export()) == 2


def test_a_decision_made_from_a_stale_read_is_made_again(start, study):
    api = start(revise_study(study, policy={"clip": [0.999999, 0.999999]}))
    api.enrol()
    stale = get_participant(api.trial, "ann")
    api.decide(slot=1)
    assert decide(api.trial, stale, on(0), 2, True, {})[1]
    assert not decide(api.trial, stale, on(0), 1, False, {})[1]
    assert api.export().dosage.tolist() == [0, 1]


def test_dosage_counts_what_was_logged_at_the_time_in_any_order(start, study):
    api = start(revise_study(study, policy={"dosage": {"window": 7, "target": 2, "strength": 0.3}}))
    api.enrol()
    sent, expected = set(), {}
    for time in np.random.default_rng(1).permutation(70).tolist():
        expected[time] = max(len(sent & set(range(end - 7, end + 1))) for end in range(time, time + 8))
        sent |= {time} if api.decide(day=time // 5, slot=time % 5 + 1)["action"] else set()
    assert api.export().dosage.tolist() == [expected[time] for time in range(70)]


def test_a_decision_uses_the_newest_posterior_that_covers_only_earlier_days(api):
    api.enrol()
    for day in range(3):
        api.decide(day=day)
        api.outcome(day=day)
        api.update(day)
    for day in range(4):
        api.decide(day=day, slot=2)
    assert api.export().query("slot == 2").posterior_version.tolist() == [0, 1, 2, 3]


OTHER_STUDY = """
name = "mood"
slots_per_day = 2
outcome = { range = [-5, 5] }
inputs = { stress = { range = [0, 10], missing = ["skipped"] }, place = { levels = ["in", "out"], missing = [9] } }
features = { stress = { input = "stress", mean = 5, sd = 3 }, evening = { input = "slot", mean = 1 } }
prior.baseline = { intercept = { mean = 0, variance = 1 }, stress = { mean = 0, variance = 1 } }
prior.effect = { intercept = { mean = 0.1, variance = 1 }, evening = { mean = 0, variance = 1 } }
policy = { noise_variance = 1, gamma = 0.9, clip = [0.05, 0.95], action_centering = false }
"""


def test_another_study_needs_no_code(start):
    study, rng = parse_study(OTHER_STUDY), np.random.default_rng(2)
    api = start(study)
    api.enrol()
    rows = plain.random_rows(rng, 8, slots=2)
    api.play(
        {
            "ann": rows.assign(
                outcome=rng.uniform(-5, 5, len(rows)),
                stress=rng.choice(np.array([1, 8, "skipped"], object), len(rows)),
                place=9,
            )
        }
    )
    table = api.export()
    assert table.stress.isna().any()
    assert table[["dosage", "place"]].isna().all(axis=None)
    np.testing.assert_allclose(table.probability, plain.probabilities(study, table), rtol=0, atol=1e-9)


def test_the_draw_is_the_documented_hmac():
    digest = hmac.new(b"secret", b"decision/007/2031-03-03/2", hashlib.sha256).hexdigest()
    assert uniform_draw(b"secret", "007", date(2031, 3, 3), 2) == pytest.approx(int(digest, 16) / 2**256, abs=1e-15)


def test_over_100_000_draws_the_share_sent_matches_the_probabilities():
    points = [(f"p{id}", on(day), slot) for id in range(500) for day in range(40) for slot in range(1, 6)]
    live, fallback = (np.array([uniform_draw(b"secret", *point, label) for point in points]) for label in (False, True))
    probability = np.random.default_rng(0).uniform(0.1, 0.8, len(points))
    for band in np.array_split(np.argsort(probability), 10):
        chance = probability[band]
        assert abs(((live[band] < chance) - chance).sum()) < 3.5 * np.sqrt((chance * (1 - chance)).sum())
    assert stats.kstest(live, "uniform").pvalue > 0.001
    for other in (fallback, np.roll(live, 1), np.roll(live, 200)):
        assert abs(np.corrcoef(live, other)[0, 1]) < 3.5 / np.sqrt(len(points))


def test_true_and_false_stand_for_1_and_0_where_that_is_the_range(start, study):
    api = start(revise_study(study, inputs={"opened": {"range": [0, 1]}, "coded": {"range": [0, 1], "missing": [9]}}))
    api.enrol()
    api.decide(context={"opened": True, "coded": False})
    api.decide(slot=2, context={"opened": "true"}, status=422)
    assert api.export()[["opened", "coded"]].values.tolist() == [[1, 0]]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_slots_asked_in_reverse_do_not_escape_the_dosage_rule(start, study):
    api = start(revise_study(study, policy={"dosage": {"window": 10, "target": 2, "strength": 10}}))
    api.enrol()
    for time in reversed(range(100)):
        api.decide(day=time // 5, slot=time % 5 + 1)
    assert api.export().action.mean() < 0.35  # three in every eleven, and the lower limit; with no rule it is 0.8
