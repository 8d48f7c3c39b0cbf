"""Compiling ahead what a service runs. `python -m policy.precompile` does so for any study, as an image build wants."""

from policy.pooling import estimate_population, pooled_posteriors
from policy.sampler import Observations, Sampler
from policy.study_file import load_study, revise_study


def precompile(sampler: Sampler) -> None:
    """Make one decision and learn from it. The machine code is kept on disk, and serves other studies too."""
    sources = sampler.encode(0, 1, {})
    probability = sampler.probability(sampler.prior, 0, sources, 0)
    seen = Observations([0], [0], [sources], [1], [probability], [sampler.study.outcome.range[0]])
    sampler.learn([sampler.prior], [0], [1], seen)
    if sampler.study.policy.pooling:
        statistics = sampler.statistics(1, seen)
        pooled_posteriors(sampler, estimate_population(sampler, statistics), statistics)


if __name__ == "__main__":
    precompile(Sampler(revise_study(load_study(), policy={"pooling": True})))
