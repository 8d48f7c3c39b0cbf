"""Compiling ahead what a service runs. `python -m policy.precompile` does so for any study, as an image build wants."""

from policy.component import Component
from policy.sampler import Observations
from policy.study import Study
from policy.study_file import shipped_study


def precompile(study: Study) -> None:
    """Make one decision in each component, and learn from it. The machine code serves other studies too."""
    for name in study.names:
        component = Component(study.focus(name))
        past = component.recall(component.memory.needed([], 0), 0, 1)
        sources = component.encode(0, 1, {}, past.history)
        chances = component.chances(component.prior, [0], [sources], [0])
        seen = Observations([0], [0], [sources], [1], chances, [component.study.outcome.range[0]])
        states = component.advance([component.untaught], [0], [1], seen)
        component.posteriors(states, component.population(states))


if __name__ == "__main__":
    for name in ("heartsteps", "mood"):  # one learns alone and the other pools
        precompile(shipped_study(name))
