"""Short forms of benchmarks.counterfactuals.accuracy.py."""

import numpy as np
import pytest

import offline
from benchmarks.counterfactuals.accuracy import QUANTITIES, REFERENCE, findings, mean_scores
from offline.counterfactual import counterfactuals_from_matrices, latent_factor_trial, tuning


def test_the_talks_simulation():
    table = mean_scores([latent_factor_trial(128, 128, seed=1)])
    for method in ("user", "dr"):
        assert table.at[method, "error"] <= 1.15 * REFERENCE.at[128, method]
    assert table.at["auto", "error"] <= table.at["dr", "error"] / 2
    assert table[list(QUANTITIES)].stack().between(92, 99).all()
    assert table.at["user", "talk"] < 85


@pytest.mark.parametrize(
    ("design", "noise"),
    [("bilinear", 0.5), ("nonlinear", 0.1), ("nonlinear", 0.5), ("clustered", 0.1), ("clustered", 0.5)],
)
def test_intervals_cover(design, noise):
    table = mean_scores([latent_factor_trial(64, 64, design=design, noise=noise, seed=seed) for seed in (1, 2)])
    assert table[list(QUANTITIES)].min(axis=None) >= 92


def test_averages_cover_under_a_personal_policy_with_gaps_and_a_poor_method():
    """Time-NN is biased here, the same way in all of a participant's cells, and probabilities follow the outcome."""
    random = np.random.default_rng(0)
    shape = (600, 60)
    control = random.normal(size=(shape[0], 1)) + random.normal(size=shape)
    effect = random.normal(size=(shape[0], 1))
    probability = np.where(control > 0, 0.7, 0.3)
    action = 1.0 * (random.random(shape) < probability)
    outcome = np.where(random.random(shape) < 0.1, np.nan, control + action * effect)
    action[random.random(shape) < 0.2] = np.nan
    table = counterfactuals_from_matrices(outcome, action, probability, method="time").participants
    assert 0.92 <= np.mean((table["low"] <= effect[:, 0]) & (effect[:, 0] <= table["high"])) <= 0.99
    assert abs(np.mean(table["estimate"] - effect[:, 0])) < 0.05


def test_a_large_trial_is_tuned_on_some_participants_and_estimated_for_all(monkeypatch):
    monkeypatch.setattr(tuning, "ENOUGH_CELLS", 300)
    monkeypatch.setattr(tuning, "ENOUGH_PARTICIPANTS", 10)
    trial = latent_factor_trial(200, 60, factors=2)
    result = counterfactuals_from_matrices(trial.outcome, trial.action, trial.probability)
    assert 250 < result.to_dict()["control"]["held_out_cells"] < 400
    assert np.mean((result.matrix("control") - trial.control) ** 2) < 0.002
    assert (
        np.mean((result.matrix("control_low") < trial.control) & (trial.control < result.matrix("control_high"))) > 0.92
    )


def test_a_constant_effect_is_not_called_individual():
    trial = latent_factor_trial(40, 60)
    outcome = trial.outcome + trial.action * (trial.control + 0.3 - trial.treated)
    result = counterfactuals_from_matrices(outcome, trial.action, trial.probability)
    assert not result.supports_individual_effects
    assert result.conclusion.startswith("The data cannot support individual effects")
    assert result.participants["estimate"].mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(
    ("truth", "finding"),
    [
        ("linear in the context", "context"),
        ("the same for all at each time", "context"),
        ("linear, and each participant's own", "individual"),
    ],
)
def test_a_shared_effect_that_varies_is_told_from_individual_ones(truth, finding):
    assert findings(truth, trials=2)[finding] == 1


def test_held_out_errors_never_beat_the_noise():
    """Any leak of a held-out outcome into its own prediction would."""
    random = np.random.default_rng(0)
    outcome, action = random.normal(size=(30, 40)), random.integers(2, size=(30, 40))
    result = counterfactuals_from_matrices(outcome, action, context=random.normal(size=(30, 40, 20)))
    assert len(result.errors) == 11
    assert result.errors["control_rmse"].min() > 0.99 * outcome[action == 0].std()


def test_context_comes_out_first_and_factors_are_found_in_the_rest():
    trial = latent_factor_trial(50, 60, factors=2)
    context = np.random.default_rng(1).normal(1000, 100, trial.outcome.shape)
    known = np.where(np.arange(60) == 7, np.nan, context)
    action = np.where(np.isnan(known), np.nan, trial.action)
    result = counterfactuals_from_matrices(trial.outcome + context / 100, action, trial.probability, context=known)
    misses = result.matrix("treated") - trial.treated - context / 100
    assert result.method == "context+lowrank"
    assert np.sqrt(np.mean(np.delete(misses, 7, axis=1) ** 2)) < 0.07
    assert np.mean(np.abs(misses[:, 7]) < (result.matrix("treated_high") - result.matrix("treated"))[:, 7]) > 0.85


def test_heartsteps(data, study):
    heartsteps = offline.read_trial(data / "walking.csv", study)
    result = offline.counterfactuals(heartsteps, study)
    errors = result.errors.set_index("method")["control_rmse"]
    assert errors[result.method] <= min(0.93 * errors["dr"], 1.01 * errors["context"])
    assert not result.supports_individual_effects
