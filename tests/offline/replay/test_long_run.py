"""The long run against its rivals, and the V2 baseline against that trial's own code."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.long_run import v2
from benchmarks.long_run.regret import regrets


@pytest.mark.parametrize("case", ["week", "month", "no_effect"])
def test_v2_gives_the_originals_fits_margins_and_probabilities(data, case):
    folder = data.parent / "reference"
    constants = json.loads((folder / "v2_constants.json").read_text())
    expected = json.loads((folder / "v2_eta_cases.json").read_text())[case]
    rows = pd.read_csv(folder / expected["data"]).assign(intercept=1.0, dosage=lambda rows: rows.dosage / 20)
    terms = constants["baseline_terms"], constants["effect_terms"]
    priors = (np.array([constants[f"mu{block}"], constants[f"var{block}"]]) for block in (1, 2))
    learner = v2.Learner(1, *priors, constants["sigma"] ** 2)
    seen = (rows[terms[0]], rows[terms[1]], rows.action, rows.probability, rows.reward.where(rows.availability == 1))
    learner.observe(*(values.to_numpy()[None] for values in seen))
    unsent, mean, covariance = learner.posterior()
    for ours, name in ((unsent, "alpha1"), (mean, "beta_mean"), (covariance, "beta_cov")):
        np.testing.assert_allclose(ours[0], expected[name], atol=1e-9)

    f1, f2 = (pd.DataFrame([rows.mean()] * len(v2.GRID)).assign(dosage=v2.GRID / 20)[part].to_numpy() for part in terms)
    margins = v2.margins(
        f1 @ expected["alpha0"], unsent @ f1.T, mean @ f2.T, np.array([expected["p_avail"]]), other=0.2
    )
    decisions = pd.DataFrame(expected["decisions"])
    margin = v2.weights_at(decisions.dosage.to_numpy()) @ margins[0]
    np.testing.assert_allclose(margin, decisions.margin, atol=0.003)  # the original interpolates by splines
    found = v2.probability(decisions["mean"], decisions.variance, margin, (0.2, 0.8))
    np.testing.assert_allclose(found, decisions.probability, atol=0.002)


def test_the_long_run_has_far_less_regret_than_either_rival(data):
    mean = regrets(data / "walking.csv", cohorts=3, v2_users=60).mean()
    assert mean["Long run"] < 0.65 * min(mean["Thesis"], mean["V2"])
