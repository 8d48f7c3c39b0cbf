"""The latent-factor simulation of Dwivedi's talk, for checking what a design can tell."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from offline.counterfactual.panel import Floats, Integers
from stepcue.errors import StepcueError

CLUSTERS = 5
Mean = Callable[[Floats, Floats], Floats]


def _bilinear(users: Floats, times: Floats) -> Floats:
    return users @ times.T


def _nonlinear(users: Floats, times: Floats) -> Floats:
    squared = (users**2).sum(axis=1)[:, None] + (times**2).sum(axis=1) - 2 * users @ times.T
    bump: Floats = np.exp(-2 * squared)
    return bump


def _clustered(users: Floats, times: Floats) -> Floats:
    return _bilinear(users[np.arange(len(users)) % CLUSTERS], times)


DESIGNS: dict[str, Mean] = {"bilinear": _bilinear, "nonlinear": _nonlinear, "clustered": _clustered}


@dataclass(frozen=True, repr=False)
class LatentFactorTrial:
    """Participant × time matrices: what was logged, and the true mean outcomes `control` and `treated`."""

    outcome: Floats
    action: Integers
    probability: Floats
    control: Floats
    treated: Floats

    def table(self, slots_per_day: int = 5) -> pd.DataFrame:
        """What was logged, as a trial table. Ids are zero-padded, so that they sort in the order of the rows."""
        participants, times = self.outcome.shape
        ids = pd.Index([f"{number:0{len(str(participants))}}" for number in range(1, participants + 1)])
        day, slot = np.divmod(np.tile(np.arange(times), participants), slots_per_day)
        logged = {name: getattr(self, name).ravel() for name in ("probability", "action", "outcome")}
        return pd.DataFrame({"participant": ids.repeat(times), "day": day, "slot": slot + 1, "available": 1, **logged})


def latent_factor_trial(
    participants: int,
    times: int,
    *,
    design: str | Mean = "bilinear",
    factors: int = 4,
    noise: float = 0.1,
    effect: float = 0.0,
    epsilon: float = 0.5,
    memory: int | None = 1,
    seed: int = 0,
) -> LatentFactorTrial:
    """Simulate a trial whose mean outcomes come from latent factors and whose policy is pooled ε-greedy.

    Parameters
    ----------
    participants, times
        The panel's size.
    design
        How a participant's factors u and a time's factors v give the mean: ``"bilinear"`` is u·v, ``"nonlinear"``
        is exp(−2‖u − v‖²), and ``"clustered"`` is u·v with five kinds of participant. Or a function from the two
        factor matrices to the participant × time matrix of means.
    factors
        The length of u and v. They are uniform on [−0.5, 0.5], and drawn afresh for each action.
    noise
        The SD of the Gaussian noise.
    effect
        Added to every treated mean.
    epsilon
        The chance of tossing a coin rather than taking the action whose mean outcome, over everyone, is higher.
    memory
        How many past times that mean covers, or None for all. With all, the policy soon settles on one action, and
        the other is left with few outcomes.
    seed
        Fixes every random choice.

    Examples
    --------
    >>> trial = latent_factor_trial(30, 40)
    >>> trial.outcome.shape, np.unique(trial.probability).tolist()
    ((30, 40), [0.25, 0.5, 0.75])
    """
    if isinstance(design, str) and design not in DESIGNS:
        raise StepcueError(f"design is {design!r}; expected one of {', '.join(DESIGNS)}, or a function")
    if min(participants, times, factors, 1 if memory is None else memory) < 1:
        raise StepcueError("participants, times, factors and memory must each be at least 1")
    if not (noise >= 0 and 0 < epsilon <= 1):
        raise StepcueError(f"noise is {noise} and epsilon {epsilon}; expected noise ≥ 0 and 0 < epsilon ≤ 1")
    mean = DESIGNS[design] if isinstance(design, str) else design
    random = np.random.default_rng(seed)
    control, treated = (
        mean(random.uniform(-0.5, 0.5, (participants, factors)), random.uniform(-0.5, 0.5, (times, factors))) + shift
        for shift in (0.0, effect)
    )
    outcome = random.normal(0, noise, control.shape)
    action, probability = np.empty(control.shape, np.int32), np.empty(control.shape)
    totals, counts = np.zeros((2, times, 2))
    for t in range(times):
        past = slice(max(t - (memory or t), 0), t)
        total, count = totals[past].sum(axis=0), counts[past].sum(axis=0)
        lead = np.sign(np.diff(total / count)[0]) if count.all() else 0.0
        probability[:, t] = 0.5 + lead * (1 - epsilon) / 2
        action[:, t] = random.random(participants) < probability[:, t]
        outcome[:, t] += np.where(action[:, t], treated[:, t], control[:, t])
        totals[t] = np.bincount(action[:, t], outcome[:, t], minlength=2)
        counts[t] = np.bincount(action[:, t], minlength=2)
    return LatentFactorTrial(outcome, action, probability, control, treated)
