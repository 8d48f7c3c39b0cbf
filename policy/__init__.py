"""The algorithm: the study file, and for each component its history, allocation and learning.

It knows no database, HTTP or pandas.
"""

from policy.study import Study
from policy.study_file import format_study, load_study, parse_study, revise_study, write_study
lazy from policy.component import Component  # these load Numba, which a study file alone does not need
lazy from policy.sampler import Observations, Sampler

__all__ = [
    "Component",
    "Observations",
    "Sampler",
    "Study",
    "format_study",
    "load_study",
    "parse_study",
    "revise_study",
    "write_study",
]
