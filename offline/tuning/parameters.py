"""The six parameters of Table 4.2, and the study that a choice of them stands for."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from offline.replay.stress import HEARTSTEPS_NOISE_VARIANCE
from offline.reward.model import RewardModel
from policy import Study, revise_study
from policy.algorithm import Floats
from policy.study import Coefficient

DIGITS = 6  # of a fitted mean in a study file
DOSAGE = ("target_share", "window", "strength")


class Parameters(NamedTuple):
    """In the order in which they are swept. A comment gives each one's name in the thesis."""

    target_share: float  # N_c_mult
    window: float  # T_c
    noise_multiplier: float  # sig2_mult
    gamma: float
    strength: float  # lamb
    prior_variance: float  # prior_cov_mult

    @property
    def target(self) -> int:
        return math.floor(self.target_share * self.window + 1e-9)

    @property
    def effective(self) -> tuple[float, ...]:
        """Equal for two choices that give the same policy."""
        return (self.target, *self[1:])

    def apply(self, study: Study, prior_mean: RewardModel | None, noise_variance: float, tune_dosage: bool) -> Study:
        """The study with these parameters, and a prior centred on a fit, or else on 0."""
        policy: dict[str, Any] = {"noise_variance": self.noise_multiplier * noise_variance, "gamma": self.gamma}
        if tune_dosage:
            policy["dosage"] = {"window": int(self.window), "target": self.target, "strength": self.strength}
        return revise_study(study, prior=_prior(study, prior_mean, self.prior_variance), policy=policy)


def with_prior(study: Study, mean: RewardModel | None) -> Study:
    """The study with its prior centred on a fit, or else on 0."""
    return revise_study(study, prior=_prior(study, mean))


def _prior(study: Study, mean: RewardModel | None, variance: float | None = None) -> dict[str, Any]:
    """The keys of such a prior, with one `variance` for all terms if given."""
    size, own = len(study.prior.effect), study.options if mean and study.option_count > 1 else ()
    baseline = mean.baseline if mean else np.zeros(len(study.prior.baseline))
    effects = mean.effect.reshape(-1, size) if mean else np.zeros((1, size))

    def centred(terms: Mapping[str, Coefficient], means: Floats) -> dict[str, Any]:
        return {
            term: {"mean": float(f"{value:.{DIGITS}g}"), "variance": variance or old.variance}
            for (term, old), value in zip(terms.items(), means, strict=True)
        }

    return {
        "baseline": centred(study.prior.baseline, baseline),
        "effect": centred(study.prior.effect, effects.mean(axis=0)),
        "options": {option: centred(study.prior.of_option(option), effects[k]) for k, option in enumerate(own)},
    }


def search_space(
    study: Study, noise_variance: float, values: int, tune_dosage: bool
) -> tuple[Parameters, dict[str, list[float]]]:
    """Where the search starts, and the values it tries for each parameter that is free.

    The table's ranges suit log step counts and five slots a day. For another study, the window scales with the slots,
    and the prior variance and strength with the outcome, by the nearest power of ten of its residual variance.
    """
    unit = 10.0 ** round(math.log10(max(noise_variance, 1e-12) / HEARTSTEPS_NOISE_VARIANCE))
    slots = study.slots_per_day
    table = {  # start, lowest, highest
        "target_share": (0.5, 0.05, 0.9),
        "window": (slots, math.ceil(0.6 * slots), 14 * slots),
        "noise_multiplier": (1.0, 0.1, 2.5),
        "gamma": (1.0 if study.policy.pooling else 0.9, 0.0, 1.0),
        "strength": tuple(value * math.sqrt(unit) for value in (1.0, 0.1, 10.0)),
        "prior_variance": tuple(value * unit for value in (0.5, 0.1, 3.0)),
    }
    held = [*(() if tune_dosage else DOSAGE), *(["gamma"] if study.policy.pooling else [])]
    grids = {name: np.linspace(low, high, values) for name, (_, low, high) in table.items() if name not in held}
    if "window" in grids:
        grids["window"] = np.unique(grids["window"].round())
    start = Parameters(**{name: float(limits[0]) for name, limits in table.items()})
    return start, {name: grid.tolist() for name, grid in grids.items()}
