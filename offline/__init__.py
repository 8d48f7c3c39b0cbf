"""Analyses of a trial table. Each is imported when first used, since some stand on slow imports."""

from importlib import import_module
from typing import Any

_HOMES = {
    "read_trial": "tables.trial",
    "as_trial": "tables.trial",
    "write_trial": "tables.trial",
    "import_heartsteps": "tables.heartsteps",
    "sample_trial": "tables.sample",
    "explain": "protocol.explanation",
    "rehearse": "rehearsal.playing",
    "fit": "reward.fitting",
    "draft_study": "reward.draft",
    "power": "sizing",
    "simulate": "replay.simulation",
    "tune": "tuning.cross_validation",
    "compare": "tuning.comparison",
    "check": "checking.summary",
    "effect": "inference.effect",
    "evaluate": "inference.evaluation",
    "personalization": "inference.personalization",
    "counterfactuals": "counterfactual",
    "counterfactuals_from_matrices": "counterfactual",
    "latent_factor_trial": "counterfactual",
    "thin": "thinning",
    "mmd": "thinning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'offline' has no attribute {name!r}")
    return getattr(import_module(f"offline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
