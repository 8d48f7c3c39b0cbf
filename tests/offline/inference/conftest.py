import pytest

from benchmarks.worlds import HEARTSTEPS, STUDY, World
from offline import sample_trial


@pytest.fixture(scope="session")
def population():
    return sample_trial(participants=200)


@pytest.fixture(scope="session")
def world(population):
    return World.of(population, HEARTSTEPS, {"intercept": 0.2})


@pytest.fixture(scope="session")
def adaptive(world):
    """A trial of 12 participants that the sampler ran. Its outcomes are already on the log scale."""
    return world.trial(STUDY, 12, seed=0)
