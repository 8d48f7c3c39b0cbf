import numpy as np
import pytest

from offline.tuning.parameters import Parameters, search_space
from offline.tuning.search import search
from policy import revise_study

START = Parameters(0.5, 5, 1, 0.9, 1, 0.5)
GRIDS = {"gamma": [0, 0.25, 0.5, 0.75, 1], "strength": [1, 2, 3]}


def bowl(candidates):
    """The mean is least at gamma 0.75 and strength 2; the SD rises with gamma."""
    return np.array([((one.gamma - 0.75) ** 2 + (one.strength - 2) ** 2, 1 + 0.3 * one.gamma) for one in candidates])


@pytest.mark.parametrize(("sd_cutoff", "gamma"), [(None, 0.75), (1.1, 0.25), (1.2, 0.5)])
def test_the_least_mean_is_chosen_within_the_sd_cutoff(sd_cutoff, gamma):
    best, sweeps = search(bowl, START, GRIDS, 2, sd_cutoff, lambda steps: None)
    assert best == START._replace(gamma=gamma, strength=2)
    assert [(sweep.cycle, sweep.parameter) for sweep in sweeps] == [(c, name) for c in (1, 2) for name in GRIDS]


def test_no_policy_is_scored_twice_and_a_tie_moves_nothing():
    seen = []
    grids = {"target_share": [0.41, 0.5, 0.59, 0.6], **GRIDS}
    best, _ = search(lambda new: seen.extend(new) or bowl(new), START, grids, 4, None, lambda steps: None)
    policies = [(int(one.target_share * 5), one.gamma, one.strength) for one in seen]
    assert len(policies) == len(set(policies))
    assert best.target_share == 0.5


def test_the_space_is_that_of_table_4_2(study):
    start, grids = search_space(study, 7.1, 160, tune_dosage=True)
    assert start == START
    ranges = [(0.05, 0.9), (3, 70), (0.1, 2.5), (0, 1), (0.1, 10), (0.1, 3)]
    assert [(grid[0], grid[-1]) for grid in grids.values()] == ranges


def test_the_space_follows_the_scale_of_the_outcome_and_respects_pooling(study):
    start, grids = search_space(revise_study(study, policy={"pooling": True}), 71_000, 5, tune_dosage=False)
    assert (start.gamma, start.prior_variance, list(grids)) == (1, 5000, ["noise_multiplier", "prior_variance"])
