"""The weekly checks as functions of counts, and on simulated trials."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy import revise_study
from policy.study_file import shipped_study
from service.monitoring.counts import DAYS, LATER, NO_STUDY_DAY, VARIED, Layout, Points, move_on
from service.monitoring.rules import IMPLAUSIBLE, UNLIKELY, Tolerance, explain_week, sends_level
from service.monitoring.unchanged import find_steady, find_unchanged
from service.trial.trial import StudyVersion
from tests.policy.designs import two_nudges
from tests.service.monitoring import simulated

maybe = st.sampled_from([math.nan, 0.0, 1.0])
point = st.tuples(st.integers(0, 2), st.integers(90, 100), st.integers(0, 1), st.integers(1, 2))
facts = st.tuples(*[st.booleans()] * 4, st.sampled_from([0.0, 0.5, 0.9]), maybe, maybe)


NUDGES = StudyVersion(1, two_nudges())


def count(layout, rows, last):
    columns = np.array([(*where, 1, *what) for where, what in rows.items()]).reshape(-1, 12).T
    return layout.count(Points(*columns), np.full(3, last), [NUDGES])


@given(st.dictionaries(point, facts, max_size=60), st.integers(92, 99))
def test_counts_equal_a_plain_count_and_move_on_as_if_counted_at_once(rows, split):
    layout = Layout(NUDGES.study)
    weeks = count(layout, rows, 100)
    for (place, owner), record in np.ndenumerate(weeks):
        own = {where[2:]: what for where, what in rows.items() if where[:2] == (owner, 94 + place)}
        for component in (0, 1):
            points = [what for (index, _), what in own.items() if index == component]
            for field, name in enumerate(["available", "capped", "fallbacks", "sent", "probabilities"]):
                assert record[name][component] == pytest.approx(sum(what[field] for what in points))
            assert record["off_limits"][component] == sum(what[0] and what[4] == 0.9 for what in points)
            assert record["slots"][component] == sum(2 ** (slot - 1) for index, slot in own if index == component)
            assert record["missing"][component] == sum(what[0] and math.isnan(what[5]) for what in points)
        walks = [what for (index, _), what in own.items() if index == 0]  # the diary decides by no input
        assert record["missing"][2] == sum(any(what[:2]) and math.isnan(what[6]) for what in walks)
        values = {what[6] for what in own.values() if not math.isnan(what[6])}
        assert record["value"][2] == (VARIED if len(values) > 1 else sum(values))

    early, late = ({k: v for k, v in rows.items() if (k[1] > split) == side} for side in (False, True))
    stored = layout.unpack(layout.pack(count(layout, early, split)))
    kept = np.arange(94, 101)[:, None] <= split
    assert layout.pack(move_on(stored, count(layout, late, 100), np.full(3, 100 - split), kept)) == layout.pack(weeks)


def at_least(count, total, chance):
    return sum(math.comb(total, n) * chance**n * (1 - chance) ** (total - n) for n in range(count, total + 1))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=DAYS, max_size=DAYS))
def test_a_share_counts_only_if_it_is_large_lasting_and_beyond_chance(days):
    bad, good = np.array(days).T
    total, lasts = bad + good, np.count_nonzero(bad) >= 3
    expected = lasts and bad.sum() > 0.4 * total.sum() and at_least(bad.sum(), total.sum(), 0.1) <= UNLIKELY
    assert Tolerance(0.1, 0.4, 2 / 3).of_counts(bad[:, None, None], total[:, None, None]).level.any() == expected


@pytest.mark.parametrize("chance", [0, 0.02, 0.3, 0.8])
def test_sends_are_red_just_where_the_binomial_tail_is_implausible(chance):
    tails = [min(at_least(sent, 35, chance), at_least(35 - sent, 35, 1 - chance)) for sent in range(36)]
    assert (sends_level(np.arange(36), 35, 35 * chance) > 0).tolist() == [tail <= IMPLAUSIBLE for tail in tails]


@pytest.mark.parametrize(
    ("days", "check", "cause"),
    [
        ("ooouooo", "suggestions", "1 of 1 suggestion never shown in 7 days"),
        ("osouooo", "suggestions", ""),
        ("  ouooo", "suggestions", ""),
        ("aa-aa-a", "availability", "unavailable at all 5 points in 7 days"),
        ("a--aa-a", "availability", ""),
        ("  aaaaa", "availability", ""),
        ("oaooAAO", "outcomes", "3 of 3 outcomes missing in 3 days"),
        ("oAooAAO", "outcomes", ""),
        ("oaooAAO", "inputs", "stress missing at 3 of 3 points in 3 days"),
        ("oAooAAO", "inputs", ""),
    ],
)
def test_a_week_of_few_points(days, check, cause):
    """A letter is a day's one point: ordinary, sent, unshown or away, and in capitals if it came with no values.

    A dash is a day without a point, and a space one outside the study.
    """
    study = revise_study(shipped_study("plain"), inputs={"stress": {"range": (0, 9)}}, sends="suggestion")
    layout, rows = Layout(study), []
    for date, letter in enumerate(days):
        if letter.isalpha():
            value = math.nan if letter.isupper() else date
            rows.append((0, date, 0, 1, 1, letter not in "aA", 0, 0, letter in "su", 0.5, value, value))
    week = layout.count(Points(*np.array(rows).T), np.array([DAYS - 1]), [StudyVersion(1, study)])
    week["stage"][:, 0] = [NO_STUDY_DAY if letter == " " else LATER for letter in days]
    week["unshown"][:, 0, 0] = [letter == "u" for letter in days]
    assert explain_week(check, layout, week) == cause


@pytest.mark.parametrize(("amended", "cause"), [(6, ""), (0, "diary points never asked in 7 days")])
def test_a_component_is_not_expected_before_the_amendment_that_added_it(amended, cause):
    before = StudyVersion(0, revise_study(shipped_study("plain"), slots_per_day=5))
    layout, (date, slot), ones = Layout(NUDGES.study), np.indices((DAYS, 5)).reshape(2, -1), np.ones(5 * DAYS)
    points = Points(0 * ones, date, 0 * ones, slot + 1, date >= amended, ones, *[0 * ones] * 3, ones / 2, date, date)
    week = layout.count(points, np.array([DAYS - 1]), [before, NUDGES])
    assert explain_week("points", layout, week) == cause


def test_a_week_of_one_value_counts_only_where_it_is_unusual():
    rng, shape = np.random.default_rng(0), (20, DAYS, 2)
    one_frozen = rng.random(shape)
    one_frozen[0] = 0
    inputs = {
        "age": np.broadcast_to(rng.integers(20, 80, (20, 1, 1)), shape),
        "weekly": (np.arange(DAYS)[:, None] + rng.integers(9, size=(20, 1, 1))) // 9 + np.zeros(shape),
        "rare": rng.random(shape) < 0.05,
        "one_frozen": one_frozen,
        "all_frozen": np.zeros(shape),
    }
    ranges = {name: {"range": (0, 1 if name == "rare" else 99)} for name in inputs}
    layout = Layout(revise_study(shipped_study("plain"), slots_per_day=2, inputs=ranges))
    (owner, date, slot), ones = np.indices(shape).reshape(3, -1), np.ones(math.prod(shape))
    values = np.column_stack([one.ravel() for one in inputs.values()])
    points = Points(
        owner, date, 0 * ones, slot + 1, ones, ones, *[0 * ones] * 3, ones / 2, rng.random(len(ones)), values
    )
    weeks = layout.count(points, np.full(20, DAYS - 1), [StudyVersion(1, layout.study)])
    assert find_unchanged(layout, weeks).any(axis=0).tolist() == [False, *[True] * 5]
    assert {layout.measures[index].name for index in find_steady(layout, weeks)} == {"age", "weekly", "rare"}


@pytest.mark.parametrize("name", ["heartsteps", "mood", "drink-less"])
def test_healthy_trials_are_seldom_red_and_planted_faults_are_named_in_time(name):
    study = shipped_study(name)
    red, named, _ = simulated.false_alarms(study, trials=4, size=40, days=28)
    assert (red < 0.01, named.mean() < 0.02) == (True, True)
    for fault, (days, _) in simulated.days_to_name(study, trials=3, size=40, days=17).items():
        assert np.median(days) <= simulated.deadline(study, simulated.FAULTS[fault]), fault


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_simulation_finds_just_what_the_service_does(start, monkeypatch):
    monkeypatch.setattr(simulated, "DAY_OFFLINE", 0.1)
    served, expected = simulated.through_the_service(start(shipped_study("mood"), rehearsal=False), 13, 11, start=3)
    np.testing.assert_array_equal(served, expected)
    assert served.any(axis=(0, 1)).sum() >= 8
