"""A synthetic trial, with which every analysis can be tried."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.description import Description, described
from offline.tables.features import feature_table
from offline.tables.history import histories
from offline.tables.sample_values import Floats, sample_inputs, sample_outcomes
from offline.tables.timing import MAX_DAY
from offline.tables.trial import as_trial
from policy import Component, Study, load_study
from policy.allocation import is_capped
from policy.features import Features, transform_outcome
from policy.study.component import NO_PRIOR
from stepcue.errors import StepcueError
from stepcue.progress import progress

MAX_ROWS = 50_000_000
AVAILABLE = 0.8
PROBABILITY = 0.6
MISSING_OUTCOMES = 0.02
# The SD of a participant's own baseline and own effect, as shares of the noise's SD.
OWN_BASELINE, OWN_EFFECT = 0.15, 0.04
# For a study with no prior: the rate of a binary outcome, the mean of a count, and the effect in SDs of the noise.
RATE, COUNT, EFFECT = 0.3, 3.0, 0.15
ROUNDS = 8  # of working out outcomes from their own history, and that history from the outcomes


def sample_trial(study: Study | None = None, *, participants: int = 37, days: int = 42, seed: int = 0) -> pd.DataFrame:
    """Generate a micro-randomized trial of made-up participants, named ``sim1``, ``sim2`` and so on.

    Inputs follow the scales of the study's features, and the true coefficients are its prior means: for the built-in
    study, those of HeartSteps V1. Where it has no prior, a send adds 0.15 SDs. Each participant has a baseline and an
    effect of their own around these. Four points in five are available, and are randomized with the study's fixed
    probabilities, or else with 0.6 or as near as its limits allow. Arms, warm-up and caps hold.

    Examples
    --------
    >>> trial = sample_trial(participants=3, days=10)
    >>> len(trial), trial["participant"].iloc[-1]
    (150, 'sim3')
    """
    study = study or load_study()
    rows = participants * days * sum(keys.slots_per_day for keys in study.components.values())
    if participants < 1 or not 1 <= days <= MAX_DAY or rows > MAX_ROWS:
        raise StepcueError(
            f"{participants:,} participants over {days:,} days; expected at least one of each, "
            f"at most {MAX_DAY:,} days and at most {MAX_ROWS:,} rows"
        )
    rng = np.random.default_rng(seed)
    with progress("Generating the trial"):
        arms = _arms(study, participants, rng)
        parts = [_randomized(study.focus(name), arms, days, rng) for name in study.names]
        trial = described(pd.concat(parts, ignore_index=True), Description())
        if len(parts) > 1 or study.options:
            trial = as_trial(trial, study)
        _add_outcomes(trial, study, rng)
    return trial


def _arms(study: Study, participants: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Each participant's index into the arms, drawn in permuted blocks."""
    if not study.arms:
        return np.zeros(participants, np.intp)
    block = np.repeat(np.arange(len(study.arms)), [arm.share for arm in study.arms.values()])
    return np.asarray(rng.permuted(np.tile(block, (participants // len(block) + 1, 1)), axis=1).ravel()[:participants])


def _randomized(study: Study, arms: NDArray[np.intp], days: int, rng: np.random.Generator) -> pd.DataFrame:
    """One component's rows, with no outcomes yet."""
    shape = (len(arms), days, study.slots_per_day)
    person, day, slot = np.indices(shape).reshape(3, -1)
    available = rng.random(len(day)) < AVAILABLE
    by_arm = np.array([_chances(view, days) for view in [*map(study.in_arm, study.arms)] or [study]])
    chances, draws = by_arm[arms[person], day], rng.random(len(day))
    if study.policy.cap:
        available &= ~_capped(study, (available & (draws < chances.sum(axis=1))).reshape(shape)).ravel()
    chances *= available[:, None]
    action = Component(study).actions(chances, draws)

    ids = pd.array([f"sim{number + 1}" for number in range(len(arms))], dtype="str")
    table: dict[str, Any] = {"participant": ids.take(person), "day": day, "slot": slot + 1}
    table |= {"available": available.astype(np.int64), "probability": chances.sum(axis=1), "action": action}
    table["outcome"] = np.full(len(day), np.nan)
    table |= {f"probability_{option}": chances[:, index] for index, option in enumerate(study.options)}
    if len(study.names) > 1:
        table["component"] = study.component
    if study.arms:
        table["arm"] = pd.array(list(study.arms), dtype="str").take(arms[person])
    return pd.DataFrame(table | sample_inputs(study, shape, rng), copy=False)


def _chances(study: Study, days: int) -> Floats:
    """Each option's probability on each day."""
    policy, count = study.policy, study.option_count
    budget = policy.allocation.per_day and policy.allocation.per_day / (AVAILABLE * study.slots_per_day)
    total = np.clip(budget or PROBABILITY, *policy.clip)
    chances = np.tile(np.array(policy.allocation.probabilities or [total / count] * count, float), (days, 1))
    if policy.warm_up:
        chances[: policy.warm_up.days] = Component(study).fallback_chances(0)
    return chances


def _capped(study: Study, drawn: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Where the cap forbids a send, given where one would be `drawn`; both are participants × days × slots."""
    settings = Component(study).settings
    far = int(settings.gap) + 1  # any distance from the last send is as good as this one
    capped, distance = np.zeros_like(drawn), np.full(len(drawn), far)
    for day in range(drawn.shape[1]):
        today = np.zeros(len(drawn), int)
        for slot in range(drawn.shape[2]):
            # The rule is asked once for each distinct state, since many participants are in the same one.
            states, codes = np.unique(today * far + distance - 1, return_inverse=True)
            answers = [is_capped(settings, state // far, state % far + 1) > 0 for state in states.tolist()]
            capped[:, day, slot] = np.array(answers)[codes]
            sent = drawn[:, day, slot] & ~capped[:, day, slot]
            today, distance = today + sent, np.where(sent, 1, np.minimum(distance + 1, far))
    return capped


def _add_outcomes(trial: pd.DataFrame, study: Study, rng: np.random.Generator) -> None:
    """Fill in the outcomes and the histories. Where those depend on each other, they are redone until they agree."""
    views = [study.focus(name) for name in study.names]
    own = [(trial["component"] == name).to_numpy() for name in study.names] if len(views) > 1 else [slice(None)]
    sources = {source for view in views for source in Features(view).needs([*view.prior.baseline, *view.prior.effect])}
    circular = any(history.of == "outcome" and name in sources for name, history in study.history.items())

    def add_histories() -> None:
        values = np.empty((len(trial), len(study.history)))
        for view, rows in zip(views, own, strict=True) if study.history else ():
            values[rows] = histories(trial, view)
        trial[list(study.history)] = values

    add_histories()
    start = rng.bit_generator.state
    for _ in range(ROUNDS if circular else 1):
        rng.bit_generator.state, outcomes = start, np.empty(len(trial))
        for view, rows in zip(views, own, strict=True):
            outcomes[rows] = _outcomes(trial[rows], view, rng, circular)
        trial["outcome"] = outcomes
        if any(history.of == "outcome" for history in study.history.values()):
            add_histories()


def _outcomes(rows: pd.DataFrame, study: Study, rng: np.random.Generator, steady: bool) -> Floats:
    person, action = pd.factorize(rows["participant"])[0], rows["action"].to_numpy()
    if study.prior == NO_PRIOR:
        level, noise = _usual_outcome(study)
        baseline, effect = np.full(len(rows), level), np.full(len(rows), EFFECT * noise)
    else:
        noise, prior = study.policy.noise_variance**0.5, study.prior
        means = np.array([[c.mean for c in prior.of_option(name).values()] for name in study.options or [None]])
        baseline = feature_table(rows, study, prior.baseline).to_numpy() @ [c.mean for c in prior.baseline.values()]
        effect = (feature_table(rows, study, prior.effect).to_numpy() @ means.T)[np.arange(len(rows)), action - 1]
    baseline += rng.normal(0, OWN_BASELINE * noise, person[-1] + 1)[person]
    effect += rng.normal(0, OWN_EFFECT * noise, person[-1] + 1)[person]
    outcomes = sample_outcomes(study.outcome, baseline + (action > 0) * effect, noise, rng, steady=steady)
    return np.where(rng.random(len(rows)) < MISSING_OUTCOMES, np.nan, outcomes)


def _usual_outcome(study: Study) -> tuple[float, float]:
    """A mean and an SD of the transformed outcome, for a study that has no prior to give them."""
    low, high = transform_outcome(study, study.outcome.range)
    if study.outcome.kind == "binary":
        return RATE, (RATE * (1 - RATE)) ** 0.5
    if study.outcome.kind == "count" and study.outcome.transform == "none" and high - low > 4 * COUNT:
        return low + COUNT, COUNT**0.5
    return (low + high) / 2, (high - low) / 6
