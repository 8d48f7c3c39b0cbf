import numpy as np
import pytest
from scipy import optimize, special, stats

from offline import effect
from tests.offline.inference.effect.plain import textbook
from tests.offline.inference.trials import randomized


def test_uneven_missingness_gives_bounds_that_hold_the_truth():
    trial = randomized(60, 100)
    trial["outcome"] = trial["outcome"].mask((trial["action"] == 0) & (trial["outcome"] < -0.5))
    result = effect(trial, moderators="x")
    assert result.average["high"] < -0.4
    assert result.conclusion.startswith("Outcomes are missing at different rates")
    assert "may be 0" in result.conclusion
    assert "On average" not in result.conclusion
    bounds = result.to_dict()["bounds"]
    assert bounds["low"] < 0 < bounds["high"]
    # The mean of a normal variable above −0.5 is φ(0.5) / Φ(0.5), and trimming the other end gives its negative.
    assert bounds["lower"] == pytest.approx(-2 * stats.norm.pdf(0.5) / stats.norm.cdf(0.5), abs=0.06)
    assert bounds["upper"] == pytest.approx(0, abs=0.06)


def test_weighting_mends_what_the_controls_explain():
    trial = randomized(60, 100)
    trial["outcome"] += trial["x"] * (trial["action"] - 0.5) * 2
    seen = (np.random.default_rng(1).random(len(trial)) < special.expit(1 + trial["x"])) | (trial["action"] == 1)
    trial["outcome"] = trial["outcome"].where(seen)
    weighted = effect(trial, controls="x", weight_missing=True)
    assert weighted.average["low"] < 0 < weighted.average["high"]
    assert effect(trial, controls="x").average["low"] > 0

    z, hit = np.c_[np.ones(len(trial)), trial["x"]], trial["action"] == 0
    logits = z @ optimize.fsolve(lambda b: z[hit].T @ (seen[hit] - special.expit(z[hit] @ b)), [0, 0])
    extra = np.where(hit, 1 / special.expit(logits), 1)[seen]
    np.testing.assert_allclose(weighted.effect, textbook(trial[seen], [trial["x"][seen]], [], extra=extra), rtol=1e-5)
