"""`power`: which of participants, power and effect is sought, and by which method."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from offline.results import recorded
from offline.sizing.formula import Design
from offline.sizing.formula_result import FormulaPower
from policy import Study
from stepcue.errors import StepcueError
lazy from offline.sizing.simulated_result import SimulatedPower
lazy from offline.sizing.simulation import by_simulation  # the formula should not wait for the replay's imports

type Power = FormulaPower | SimulatedPower  # unlike an annotation, an alias keeps the import lazy when it is inspected

USUAL_POWER = 0.8
USUAL_EFFECT = 0.1  # where the search for the smallest one starts
_SHARE = "between 0 and 1", lambda value: 0 < value < 1
_LOSS = "a share from 0 to below 1", lambda value: 0 <= value < 1
_EXPECTED: dict[str, tuple[str, Callable[[float], bool]]] = {
    "days": ("1 to 3,650", lambda value: value in range(1, 3651)),
    "slots": ("1 to 1,440", lambda value: value in range(1, 1441)),
    "participants": ("3 to a billion", lambda value: 3 <= value <= 10**9 and value % 1 == 0),
    "trials": ("50 to 100,000", lambda value: 50 <= value <= 100_000 and value % 1 == 0),
    "availability": ("above 0 and at most 1", lambda value: 0 < value <= 1),
    "ratio": ("0.001 to 1,000", lambda value: 1e-3 <= value <= 1e3),
    "peak": ("a day from 0", lambda value: 0 <= value < 1e6),
    **dict.fromkeys(("effect", "initial"), ("−10 to 10 standard deviations", lambda value: abs(value) <= 10)),
    **dict.fromkeys(("probability", "power", "level", "rate"), _SHARE),
    **dict.fromkeys(("dropout", "missing"), _LOSS),
}
_FORMULA_ONLY = ("slots", "probability", "shape", "initial", "peak")
_SIMULATION_ONLY = ("pilot", "component", "controls", "moderators", "test", "heterogeneity", "burden", "habituation")


@recorded
def power(
    study: Study | None = None,
    pilot: pd.DataFrame | None = None,
    *,
    participants: int | None = None,
    power: float | None = None,
    level: float = 0.05,
    days: int | None = None,
    slots: int | None = None,
    probability: float | Sequence[float] | None = None,
    availability: float | Sequence[float] | None = None,
    effect: float | Sequence[float] | None = None,
    shape: str | None = None,
    initial: float | None = None,
    peak: float | None = None,
    rate: float | None = None,
    ratio: float | Sequence[float] | None = None,
    dropout: float = 0.0,
    missing: float = 0.0,
    component: str | None = None,
    controls: Iterable[str] = (),
    moderators: Iterable[str] = (),
    test: str | None = None,
    heterogeneity: float = 0.0,
    burden: float = 0.0,
    habituation: float = 0.0,
    decay: float = 0.95,
    trials: int = 1000,
    trade: bool = False,
    seed: int = 0,
) -> Power:
    """Size a trial: by formula or, given a study, by simulating whole trials under its sampler.

    Parameters
    ----------
    study, pilot
        The study to simulate, and a past trial for its contexts, noise and effects. Without a pilot, contexts are made
        up and the study's prior means are the truth.
    participants, power
        Give one to find the other; by default, a power of 0.8. Give both to find the smallest effect.
    level
        Of the two-sided test.
    days, slots, probability, availability
        The design. By formula, the last two may have a value for each day. A study has its own slots and probabilities.
    effect
        The average effect, in standard deviations of the outcome. In a simulation, one for each option may be given.
    shape, initial, peak
        By formula: a ``"linear"`` or ``"quadratic"`` effect, its value on day 0, and the day on which it turns.
    rate, ratio
        For a binary outcome: its rate with nothing sent, and what a send multiplies that by.
    dropout, missing
        The share of participants who leave, at a steady rate, by the end; and of the remaining outcomes that are lost.
    component, controls, moderators
        As for `effect`. Controls and moderators are the study's features, `day` or `slot`.
    test
        Which of the simulated tests the trial is sized for. By default ``"average"``.
    heterogeneity, burden, habituation, decay, seed
        As for `simulate`.
    trials
        How many trials are simulated for each size.
    trade
        Also compare other clip limits. A report always does.

    Examples
    --------
    >>> result = power(days=42, slots=5, probability=0.6, availability=0.8, effect=0.05)
    >>> result.participants, round(result.power, 3)
    (80, 0.801)
    """
    given = dict(locals())
    _check(given)
    sought = "participants" if participants is None else "power" if power is None else "effect"
    wanted = power or USUAL_POWER
    if wanted <= level:
        raise StepcueError(f"a power of {wanted:g} is no more than the level {level:g}, which chance alone gives")
    if effect is not None and (rate or ratio):
        raise StepcueError("give --effect for a continuous outcome, or --rate and --ratio for a binary one; not both")
    if study is None:
        return _by_formula(given, sought, wanted)
    return by_simulation(given, sought, wanted)


def numbers(given: Any) -> list[float]:
    """One number, several or none, as a list."""
    return [] if given is None else np.atleast_1d(given).tolist()


def _check(given: dict[str, Any]) -> None:
    for name, (expected, is_right) in _EXPECTED.items():
        for value in numbers(given[name]):
            if not isinstance(value, int | float) or not is_right(value):
                raise StepcueError(f"{name} is {value!r}; expected {expected}")
    for name in _FORMULA_ONLY if given["study"] else _SIMULATION_ONLY:
        option = f"--{name.removesuffix('s') if name != 'slots' else name}"
        if given["study"] and given[name] is not None:
            raise StepcueError(f"{option} is for the formula; with --study, the study file and the pilot say it")
        if not given["study"] and (isinstance(given[name], pd.DataFrame) or given[name]):
            raise StepcueError(f"{option} is for simulated trials, which need --study")


def _by_formula(given: dict[str, Any], sought: str, wanted: float) -> FormulaPower:
    if absent := [f"--{name}" for name in ("days", "slots", "probability") if given[name] is None]:
        raise StepcueError(f"the formula needs {', '.join(absent)}; or give --study to simulate a study file")
    rate, effects, ratios = given["rate"], numbers(given["effect"]), numbers(given["ratio"])
    if len(effects + ratios) > 1:
        raise StepcueError("the formula is for one option; give --study to size a trial with several")
    if ratios and not rate:
        raise StepcueError("--ratio needs --rate, the outcome's rate when nothing is sent")
    if not effects and not ratios:
        if sought != "effect" or given["initial"]:
            raise StepcueError(f"give the {'--ratio' if rate else '--effect'} that the trial should detect")
        effects, ratios = ([], [rate**-USUAL_EFFECT]) if rate else ([USUAL_EFFECT], [])
    design = Design(
        probability=numbers(given["probability"]),
        availability=numbers(given["availability"]) or [1.0],
        effect=effects[0] if effects else None,
        ratio=ratios[0] if ratios else None,
        shape=given["shape"] or "constant",
        **{name: given[name] for name in ("days", "slots", "initial", "peak", "rate", "dropout", "missing", "level")},
    )
    if sought != "power" and not design.effects.any():
        raise StepcueError("that is no effect at all, which no number of participants can detect")
    participants = given["participants"] or design.participants(wanted)
    if participants is None:
        raise StepcueError("the effect is too small: a billion participants would not detect it")
    if participants <= 2 * design.terms:
        raise StepcueError(f"testing a {design.shape} effect needs at least {2 * design.terms + 1} participants")
    if sought == "effect":
        design = design.with_smallest_effect(participants, wanted)
    return FormulaPower(design, participants, wanted, sought)
