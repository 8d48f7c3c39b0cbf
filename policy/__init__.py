"""The algorithm: the study file, features, the posterior and the sampler. No database, HTTP or pandas."""

from policy.sampler import Observations, Sampler
from policy.study import Study
from policy.study_file import format_study, load_study, parse_study, revise_study, write_study

__all__ = [
    "Observations",
    "Sampler",
    "Study",
    "format_study",
    "load_study",
    "parse_study",
    "revise_study",
    "write_study",
]
