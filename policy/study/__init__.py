"""The keys of a study file, and what makes a file valid."""

from policy.study.component import Allocation, Cap, Coefficient, ComponentKeys, Dosage, Policy, Prior
from policy.study.context import LOG_OFFSET, Feature, History, Input, Outcome, Transform
from policy.study.study import ONLY_COMPONENT, RESERVED_NAMES, Arm, Study
from policy.study.values import Limits

__all__ = [
    "LOG_OFFSET",
    "ONLY_COMPONENT",
    "RESERVED_NAMES",
    "Allocation",
    "Arm",
    "Cap",
    "Coefficient",
    "ComponentKeys",
    "Dosage",
    "Feature",
    "History",
    "Input",
    "Limits",
    "Outcome",
    "Policy",
    "Prior",
    "Study",
    "Transform",
]
