import numpy as np
import pytest

from offline.inference.randomization import Randomization
from offline.inference.trimming import jackknife, trimmed_means


def means(action, outcome, people):
    drawn = Randomization(np.ones(len(action), bool), action, np.full((len(action), 1), 0.5))
    return trimmed_means(drawn, outcome, np.linspace(0, len(action), people + 1).astype(int))


def test_the_surplus_is_cut_from_either_end():
    outcome = np.random.default_rng(0).normal(size=200)
    outcome[0:80:4] = np.nan  # a fifth of those with nothing sent
    found, sent = means(np.arange(200) % 2, outcome, people=2), np.sort(outcome[1::2])
    assert found.lowest[0] == pytest.approx([np.nanmean(outcome[::2]), sent[:80].mean()])
    assert found.highest[0] == pytest.approx([np.nanmean(outcome[::2]), sent[20:].mean()])
    assert found.recorded[2] == pytest.approx([np.nanmean(outcome[:100:2]), outcome[1:100:2].mean()])


def test_a_bounds_standard_error_is_its_spread_from_trial_to_trial():
    random, found = np.random.default_rng(0), []
    for _ in range(300):
        action, outcome = random.integers(2, size=1200), random.normal(size=1200)
        bounds = means(action, np.where((action == 0) & (outcome < -0.5), np.nan, outcome), people=30)
        found.append(jackknife(bounds.highest[:, 1] - bounds.lowest[:, 0]))
    estimates, errors = np.transpose(found)
    assert abs(estimates.mean()) < 0.012  # just the lowest outcomes went missing, so this bound is the truth
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.12)
