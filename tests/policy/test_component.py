"""Components against plain NumPy, and against values from the Oralytics trial's own code (in `reference/`)."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy import Component, Observations, revise_study
from policy.study_file import SHIPPED, shipped_study
from tests import plain_design as plain
from tests.policy.designs import POLICIES, two_nudges

REFERENCE = Path(__file__).parent / "reference"


def random_point(rng, study, day, slot):
    point = {"component": study.component, "day": day, "slot": slot, "available": rng.random() < 0.85}
    for name, spec in study.inputs.items():
        value = (
            rng.choice(spec.levels) if spec.levels else float(rng.integers(spec.range[0], min(spec.range[1], 9) + 1))
        )
        point[name] = None if rng.random() < 0.15 else value
    outcome = float(rng.integers(min(study.outcome.range[1], 1000) + 1))
    return point | {"outcome": None if rng.random() < 0.15 else outcome}


def as_row(component, point):
    index = component.study.names.index(point["component"])
    return component.memory.point(
        index, *(point[k] for k in ("day", "slot", "action", "probability", "outcome")), point
    )


def run(study, seed, people=3, days=4):
    """Decide by day and learn by night, as the service does, with each log cut down to what is still needed."""
    rng, components = np.random.default_rng(seed), [Component(study.focus(name)) for name in study.names]
    states = {c.name: np.tile(c.untaught, (people, 1)) for c in components}
    posteriors = {c.name: c.posteriors(states[c.name], None) for c in components}
    order = sorted(
        ((slot - 0.5) / c.study.slots_per_day, c.index, slot)
        for c in components
        for slot in range(1, c.study.slots_per_day + 1)
    )
    logs, rows = [[] for _ in range(people)], []
    for day in range(days):
        seen = {c.name: [] for c in components}
        for who in range(people):
            logs[who] = components[0].memory.needed(logs[who], day).tolist()
            for _, index, slot in order:
                if rng.random() < 0.1:
                    continue
                c = components[index]
                point, past = random_point(rng, c.study, day, slot), c.recall(logs[who], day, slot)
                sources, live = c.encode(day, slot, point, past.history), point["available"] and not past.capped
                [chances] = live * c.chances(
                    posteriors[c.name][who], [slot - 1], [sources], [past.dosage or 0], [past.spent]
                )
                point |= {"participant": who, "action": c.choose(chances, rng.random()), "probability": chances.sum()}
                logs[who].append(as_row(c, point))
                if live and point["outcome"] is not None:
                    time = day * c.study.slots_per_day + slot - 1
                    seen[c.name].append((who, time, sources, point["action"], chances, point["outcome"]))
                named = zip((f"probability_{name}" for name in c.study.options), chances, strict=False)
                rows.append(
                    point | dict(named) | dict(zip(study.history, past.history, strict=True)) | {"capped": past.capped}
                )
        for c in components:
            observations = Observations(*(list(zip(*seen[c.name], strict=True)) or [[]] * 6))
            start = np.full(people, day * c.study.slots_per_day)
            states[c.name] = c.advance(states[c.name], start, start + c.study.slots_per_day, observations)
            posteriors[c.name] = c.posteriors(states[c.name], c.population(states[c.name]))
    return pd.DataFrame(rows)


@pytest.mark.parametrize("name", [*POLICIES, *SHIPPED])
def test_a_trial_matches_plain_numpy(name):
    study = two_nudges(name) if name in POLICIES else shipped_study(name)
    if name == "heartsteps-v2":
        study = revise_study(study, policy={"warm_up": {"days": 1, "probability": 0.25}})
    rows = run(study, seed=len(name))
    for component in study.names:
        expected = plain.trial_chances(study.focus(component), rows)
        found = rows.loc[expected.index, expected.columns]
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=1e-12, atol=1e-9)


@given(seed=st.integers(0, 10_000), name=st.sampled_from(["walk", "diary"]))
def test_the_past_is_the_same_in_any_order_and_from_a_shortened_log(seed, name):
    rng, study = np.random.default_rng(seed), two_nudges("drifting").focus(name)
    component, log = Component(study), []
    for other in map(study.focus, study.names):
        for time in np.flatnonzero(rng.random(6 * other.slots_per_day) < 0.7):
            point = random_point(rng, other, *map(int, np.add(divmod(time, other.slots_per_day), (0, 1))))
            log.append(point | {"action": rng.integers(3), "probability": rng.random()})
    rows = np.array([as_row(component, point) for point in log])
    day, slot = int(rng.integers(7)), int(rng.integers(study.slots_per_day)) + 1
    past = component.recall(component.memory.needed(rng.permutation(rows), day), day, slot)
    dosage, _, capped = plain.counts(study, log, day, slot)
    assert (past.dosage or 0, past.capped) == (dosage, capped)
    np.testing.assert_allclose(past.history, list(plain.histories(study, log, day, slot).values()), rtol=1e-12)

    own = [point for point in log if point["component"] == name]
    expected = [list(plain.histories(study, log, point["day"], point["slot"]).values()) for point in own]
    np.testing.assert_allclose(component.histories(np.r_[rows, rows], [0, len(rows)]), expected * 2, rtol=1e-12)


def test_a_mean_of_equal_values_is_not_above_them():
    component = Component(shipped_study("oralytics"))
    log = [component.memory.point(0, time // 2, time % 2 + 1, 0, 0.5, 111) for time in range(20)]
    sources = [component.encode(day, 1, {}, component.recall(log, day, 1).history) for day in range(1, 11)]
    assert not component.features.compute(sources)[:, component.features.names.index("brushes_well")].any()


def test_arms_replace_the_policy_and_keep_the_cap():
    uniform, control = (Component(two_nudges(), arm) for arm in ("uniform", "control"))
    for component, chance in ((uniform, 0.5 / 3), (control, 0)):
        [chances] = component.chances(component.prior, [0], [component.encode(0, 1, {})], [0])
        assert chances.tolist() == component.fallback_chances(0) == pytest.approx([chance] * 3)
        assert not component.learns
        assert component.recall([component.memory.point(0, 0, 1, 1, 0.5)], 0, 2).capped
    assert control.choose([0, 0, 0], 0.0) == 0
    assert Component(two_nudges(), "adaptive").learns


def test_offline_chances_follow_the_warm_up_and_fixed_probabilities():
    walk, diary = (Component(two_nudges().focus(name)) for name in ("walk", "diary"))
    assert [sum(walk.fallback_chances(day)) for day in (0, 1)] == pytest.approx([0.25, 0.3])
    assert diary.fallback_chances(0) == [0.3, 0.2]


def test_options_take_up_the_draws_in_turn():
    component, draws = Component(two_nudges()), np.arange(1000) / 1000 + 0.0005
    actions = component.actions([[0.1, 0.25, 0.05]] * 1000, draws)
    assert np.bincount(actions).tolist() == [600, 100, 250, 50]
    assert actions.tolist() == [component.choose([0.1, 0.25, 0.05], draw) for draw in draws]


@pytest.mark.parametrize("count", [2, 3, 5, 16])
def test_the_chance_of_being_best_is_close_to_that_of_a_million_draws(count):
    rng = np.random.default_rng(count)
    study = revise_study(
        two_nudges("uncentred"),
        options=[f"option{k}" for k in range(count)],
        prior={"options": {}},
        policy={"action_centering": True, "option_floor": 0.01},
    )
    component, noise = Component(study), rng.standard_normal((1_000_000, count), dtype=np.float32)
    for points in (5, 60, 600):  # options sent at very uneven rates leave very uneven variances
        rates = rng.dirichlet(np.full(count + 1, 0.5))
        sources = [
            component.encode(9, 1, {"stress": x}, [rng.uniform(0, 15), 900, 3, 0.5]) for x in rng.uniform(0, 10, points)
        ]
        actions, outcomes = rng.choice(count + 1, points, p=rates), np.exp(rng.normal(5, 1.4, points))
        seen = Observations([0] * points, range(points), sources, actions, [rates[1:]] * points, outcomes)
        [posterior] = component.advance([component.untaught], [0], [points], seen)
        [chances] = component.chances(posterior, [0], sources[:1], [0])

        (mean, cov), _ = plain.unpacked(posterior, 3 * count)
        effects = np.kron(np.eye(count), component.features.compute(sources[:1])[0, component.settings.terms[:3]])
        draws = noise @ np.linalg.cholesky(effects @ cov @ effects.T).T.astype(np.float32) + np.float32(effects @ mean)
        best = np.bincount(draws.argmax(axis=1), minlength=count) / len(draws)
        np.testing.assert_allclose((chances / chances.sum() - 0.01) / (1 - 0.01 * count), best, atol=0.02)


@given(mean=st.floats(-30, 30), variance=st.sampled_from([1e-12, 1e-3, 0.1, 1, 30, 1e4]))
def test_the_smooth_rule_matches_numerical_integration(mean, variance):
    prior = {"effect": {"intercept": {"mean": mean, "variance": variance}}}
    study = revise_study(shipped_study("oralytics"), prior=prior)
    component, [expected] = Component(study), plain.chances(study, plain.prior(study), {"day": 0, "slot": 1})
    assert component.probability(component.prior, 0, component.encode(0, 1, {}), 0) == pytest.approx(
        expected, abs=1e-10
    )


def test_an_explanation_adds_up():
    study = two_nudges("drifting")
    component, history = Component(study), {"burden": 11, "recent_steps": 900, "usual_stress": 3, "sending": 0.5}
    found = component.explain(component.prior, 2, component.encode(3, 3, {"stress": 8}, [*history.values()]), dosage=3)
    expected = plain.chances(study, plain.prior(study), {"day": 3, "slot": 3, "stress": 8} | history, dosage=3)
    assert found.chances == pytest.approx(expected)
    assert (found.rule, found.penalty, found.later) == ("clip", pytest.approx(0.4), pytest.approx(0))
    assert found.mean == pytest.approx(0.2 * expected[:2].sum() / expected.sum())
    assert [part.value for part in found.contributions] == [1, 1, 2] * 3
    assert component.explain(component.prior, 0, component.encode(0, 1, {}), 0).rule == "warm_up"


class TestOralytics:
    cases = json.loads((REFERENCE / "oralytics_cases.json").read_text())
    rows = pd.read_csv(REFERENCE / "oralytics_data.csv")

    @pytest.fixture
    def component(self):
        return Component(shipped_study("oralytics"))

    @staticmethod
    def sources(component, evening, b, a, app):
        return component.encode(0, 1 + evening, {"opened_app": app}, [90.5 + 89.5 * b, (a + 1) / 2])

    def test_the_posterior_and_the_probabilities(self, component):
        rows = self.rows
        sources = [self.sources(component, *state) for state in rows[["evening", "b_bar", "a_bar", "app"]].to_numpy()]
        owners, people = pd.factorize(rows.participant)
        seen = Observations(owners, rows.t, sources, rows.action, rows.probability, rows.quality)
        states = component.advance([component.untaught] * len(people), [0] * len(people), [99] * len(people), seen)
        posteriors = component.posteriors(states, component.population(states))
        (mean, cov), _ = plain.unpacked(posteriors[-1], 15)
        theirs = np.r_[5:15, 0:5]  # they order the blocks baseline, probability, effect
        np.testing.assert_allclose(mean[theirs], self.cases["posterior_mean"], rtol=0, atol=1e-6)
        np.testing.assert_allclose(cov[np.ix_(theirs, theirs)], self.cases["posterior_cov"], rtol=0, atol=1e-6)
        for posterior, cases in ((component.prior, "at_prior"), (posteriors[0], "at_posterior")):
            for case in self.cases[cases]:
                found = component.probability(posterior, 0, self.sources(component, *case["state"][:4]), 0)
                assert found == pytest.approx(case["probability"], abs=1e-6)

    def test_the_averages_and_costs_from_the_fifteenth_point(self, component):
        for _, rows in self.rows.groupby("participant"):
            log = [
                component.memory.point(0, r.t // 2, r.t % 2 + 1, r.action, 0.5, r.quality) for r in rows.itertuples()
            ]
            late = rows[14:]
            sources = [component.encode(0, 1, {}, values) for values in component.histories(log, [0])[14:]]
            features = pd.DataFrame(component.features.compute(sources), columns=component.features.names)
            np.testing.assert_allclose(features[["brushing", "prompting"]], late[["b_bar", "a_bar"]], atol=1e-6)
            np.testing.assert_array_equal(features @ component.settings.cost * late.action.to_numpy(), late.cost)
