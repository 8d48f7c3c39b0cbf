import numpy as np
import pytest

from offline import effect
from policy import revise_study
from tests.offline.inference.effect.plain import textbook
from tests.offline.inference.trials import answering, randomized


def test_under_a_fixed_probability_it_is_the_effect_on_the_shifted_outcome(study):
    whole = randomized().assign(day=lambda t: t.index % 40 // 2, slot=lambda t: t.index % 2 + 1)
    whole = whole.assign(outcome=np.exp(whole["outcome"]).mask(whole.index % 11 == 0), available=whole.index % 5 > 0)
    whole["action"] *= whole["available"]
    outcomes = whole.groupby("participant")["outcome"]
    later, summed = outcomes.shift(-3), whole["outcome"] + outcomes.shift(-1)
    # A row that is absent is a missing outcome, and does not bring the next one nearer.
    result = effect(whole.dropna(), revise_study(study, slots_per_day=2), controls="x", lags=[3], sums=[2]).to_dict()
    for found, outcome in ((result["lags"]["3"], later), (result["sums"]["2"], summed)):
        rows = whole.assign(own=whole["outcome"], outcome=np.log(outcome + 0.5)).dropna().query("available")
        np.testing.assert_allclose([list(found["average"].values())], textbook(rows, [rows["x"]], []), rtol=1e-7)


@pytest.mark.parametrize("binary", [False, True])
def test_a_bandits_answer_to_a_send_is_no_delayed_effect(binary):
    trial = answering(100, 200)
    before = trial.groupby("participant")["action"].shift(2, fill_value=0)
    mean = 0.3 + 0.4 * trial["action"] - 0.1 * before
    noise = np.random.default_rng(2).random(len(trial))
    result = effect(trial.assign(outcome=(noise < mean) * 1 if binary else mean + noise), lags=[1, 2], sums=[3])
    found = result.differences
    for averages, truth in ((found.lags[1], 0), (found.lags[2], -0.1), (found.sums[3], 0.3)):
        assert abs(averages.overall["estimate"] - truth) < 4 * averages.overall["se"] < 0.09
    assert "2 points later" in result.conclusion


def test_later_outcomes_that_a_send_hides_are_not_claimed():
    trial = randomized()
    assert effect(trial, lags=[1, 2]).conclusion.endswith("no clear effect on later outcomes.")
    hidden = (trial.groupby("participant")["action"].shift() == 1) & (trial["outcome"] < 0)
    result = effect(trial.assign(outcome=trial["outcome"].mask(hidden)), lags=[1])
    assert "1 point later are missing at different rates" in result.conclusion
    assert result.to_dict()["lags"]["1"]["missing_unevenly"]
