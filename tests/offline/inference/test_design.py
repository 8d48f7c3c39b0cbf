import numpy as np
import pytest

from offline import read_trial
from offline.inference.design import delayed_effects, missing_outcomes, require_randomized, send_rates
from stepcue.errors import StepcueError
from tests.offline.inference.trials import answering, randomized

TRIAL = randomized(chances=(0.2, 0.7))
FREE = (TRIAL["x"] < 0.3).astype(int)
RECEIVED = TRIAL["probability"].where(TRIAL["action"] == 1, 1 - TRIAL["probability"])


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        ({"free": FREE, "action": TRIAL["action"] * FREE}, "where free is 0.*--column available=free"),
        ({"state": FREE.map({0: "driving", 1: "still"}), "action": TRIAL["action"] * FREE}, "state is driving.*add a"),
        ({"action": TRIAL["action"] * FREE, "shown": TRIAL["action"] * FREE}, "expected. Most likely.*available="),
        ({"probability": RECEIVED}, "chance of the action taken"),
        ({"probability": 0.9 - TRIAL["probability"], "real": TRIAL["probability"]}, "--column probability=real"),
        ({"action": 1 - TRIAL["action"]}, "coded in reverse"),
    ],
)
def test_a_refusal_names_the_cause(columns, advice):
    with pytest.raises(StepcueError, match=advice):
        require_randomized(TRIAL.assign(**columns))
    assert require_randomized(TRIAL.assign(**columns), trust=True).startswith("This may be wrong")


def test_sound_tables_pass_even_with_rounded_probabilities():
    assert require_randomized(TRIAL) is None
    assert send_rates(TRIAL.assign(available=0)).problem is None
    large = randomized(2, 400_000, chances=(0.4249,))
    assert send_rates(large.assign(probability=0.42)).problem is None
    assert send_rates(large.assign(probability=0.41)).problem


def test_each_option_is_held_to_its_own_probability():
    trial = randomized(chances=(0.6,), options=["tip", "dare"])
    rates = send_rates(trial, ["tip", "dare"])
    assert rates.problem is None
    np.testing.assert_allclose(rates.table["expected"], [0.6, 0.2, 0.4])
    assert "probability_dare" in send_rates(trial, ["dare", "tip"]).problem


def test_the_real_trial_passes_and_the_thesis_table_does_not(data):
    problems = [send_rates(read_trial(data / f"{name}.csv")).problem for name in ("any", "walking", "thesis")]
    assert problems[:2] == [None, None]
    assert "count as available" in problems[2]


def test_missing_outcomes_are_compared_at_like_points():
    # Outcomes go missing where sending is unlikely, so more are missing without a send, but not because of that.
    trial = TRIAL.assign(outcome=TRIAL["outcome"].mask((TRIAL["probability"] < 0.5) & (TRIAL["x"] > 0)))
    assert not missing_outcomes(trial).uneven
    for lost in (TRIAL["x"] > 1, True):
        found = missing_outcomes(TRIAL.assign(outcome=TRIAL["outcome"].mask((TRIAL["action"] == 0) & lost)))
        assert found.uneven
        assert "0.0% after a send" in found.sentence
    assert missing_outcomes(TRIAL).p == 1


def test_delayed_effects_are_told_from_a_bandits_answer_to_earlier_sends():
    trial = randomized(40, 100)
    before = trial.groupby("participant")["action"].shift(fill_value=0)
    found = delayed_effects(trial, (trial["outcome"] - 0.3 * before + 5 * trial["participant"].astype(int)).to_numpy())
    assert found.found
    assert found.table["low"][0] < -0.3 < found.table["high"][0]

    trial = answering(2000, 20)  # many short records, in which a participant's own level most follows their luck
    assert not delayed_effects(trial, (trial["outcome"] + 2 * trial["action"]).to_numpy()).found
    assert delayed_effects(trial[:60], trial["outcome"].to_numpy()[:60]).table.empty
