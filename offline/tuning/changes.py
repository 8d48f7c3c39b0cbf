"""What tuning would change in a study file, key by key."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from offline.tuning.search import Sweep
from policy import Study
from policy.settings import model_terms

# Each parameter of the search in words.
PARAMETERS = {
    "target_share": "dosage target, as a share of the window",
    "window": "dosage window, in decision points",
    "noise_multiplier": "noise variance, as a multiple of the residual variance",
    "gamma": "gamma, the share of learning kept at each decision point",
    "strength": "dosage strength",
    "prior_variance": "prior variance of every term",
}


def changed_values(old: Study, new: Study) -> pd.DataFrame:
    """`key`, `old` and `new`, for each number that differs by more than rounding. A key that is new was NaN."""
    before, after = dict(_values(old)), dict(_values(new))
    rows = [(key, before.get(key), value) for key, value in after.items() if not _same(before.get(key), value)]
    return pd.DataFrame(rows, columns=["key", "old", "new"]).astype({"old": float, "new": float})


def _same(old: float | None, new: float) -> bool:
    return old is not None and math.isclose(old, new, rel_tol=0.005)


def _values(study: Study) -> Iterator[tuple[str, float]]:
    top, policy = f"components.{study.component}." if len(study.names) > 1 else "", study.policy
    yield f"{top}policy.noise_variance", policy.noise_variance
    yield f"{top}policy.gamma", policy.gamma
    yield from ((f"{top}policy.dosage.{key}", value) for key, value in policy.dosage or ())
    for term in model_terms(study):
        if term.part != "probability":
            section = f"options.{term.option}" if term.option and study.option_count > 1 else term.part
            yield from ((f"{top}prior.{section}.{term.name}.{key}", value) for key, value in term.prior)


def edges(sweeps: Sequence[Sweep]) -> dict[str, str]:
    """The parameters that ended on the `lowest` or `highest` value tried, where a study could have gone further."""
    last = {sweep.parameter: sweep for sweep in sweeps}
    ends = {
        name: {sweep.values[0]: "lowest", sweep.values[-1]: "highest"}.get(sweep.chosen) for name, sweep in last.items()
    }
    return {name: end for name, end in ends.items() if end and name != "gamma"}
