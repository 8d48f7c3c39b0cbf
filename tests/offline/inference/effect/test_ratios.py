"""`binary.csv` is made up. The values expected of it are those of R's MRTAnalysis 0.3.1."""

from pathlib import Path

import numpy as np
import pytest

from offline import effect
from stepcue.errors import StepcueError
from tests.offline.inference.trials import randomized

BINARY = Path(__file__).with_name("binary.csv")
TRIAL = randomized().assign(outcome=lambda t: (t["outcome"] > 0.5) * 1, place=lambda t: np.where(t["x"] > 0, "a", "b"))


def test_the_values_of_r(cli):
    command = ("effect", BINARY, "--control", "stress", "--reference-probability", 0.5, "--json")
    average, by_day = cli(*command), cli(*command, "--moderator", "day")
    terms = [average["ratio"]["intercept"], *by_day["ratio"].values()]
    expected = [(0.2705312, 0.1377241), (0.6056887, 0.2428908), (-0.0235508, 0.0153636)]
    assert [(round(term["estimate"], 7), round(term["se"], 7)) for term in terms] == expected
    difference = cli(*command, "--scale", "difference")
    assert "ratio" not in difference
    assert difference["effect"] == average["effect"]
    assert f"{average['rates']['sent']:.1%} after a suggestion" in average["conclusion"]


def test_without_controls_it_is_the_ratio_of_the_means():
    counts = TRIAL.assign(outcome=np.random.default_rng(0).poisson(40 + 400 * TRIAL["action"]))
    for trial, scale in ((TRIAL, None), (counts, "ratio")):
        without, after = trial.groupby("action")["outcome"].mean()
        result = effect(trial, scale=scale)
        assert result.rates.tolist() == pytest.approx([without, after])
        assert result.ratio["estimate"].item() == pytest.approx(np.log(after / without))
    assert effect(counts).ratio is None


def test_a_control_whose_level_has_no_events_does_no_harm():
    trial = TRIAL.assign(outcome=TRIAL["outcome"] * (TRIAL["place"] == "a"))
    without, after = trial[trial["place"] == "a"].groupby("action")["outcome"].mean()
    assert effect(trial, controls="place").ratio["estimate"].item() == pytest.approx(np.log(after / without), abs=0.01)


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        (0, {}, "no events: the outcome is 0 at all 1,200"),
        (TRIAL["outcome"] * TRIAL["action"], {}, "no events with nothing sent.*--scale difference"),
        (TRIAL["outcome"] * (1 - TRIAL["action"]), {}, "no events after a send"),
        (TRIAL["outcome"] * (TRIAL["x"] > 0), {"moderators": "place"}, "no events with nothing sent where place is b"),
        (TRIAL["outcome"] * ((TRIAL["x"] > 0) | (TRIAL["action"] == 1)), {"moderators": "I(x > 0)"}, "too few events"),
        (TRIAL["x"], {"scale": "ratio"}, "needs outcomes of 0 or more"),
    ],
)
def test_what_has_no_ratio(outcome, options, message):
    with pytest.raises(StepcueError, match=message):
        effect(TRIAL.assign(outcome=outcome), **options)
