"""Did it personalize? Real scores against reruns of the sampler, after Ghosh et al. (2023)."""

from offline.inference.personalization.analysis import MIN_RERUNS, personalization
from offline.inference.personalization.result import Personalization

__all__ = ["MIN_RERUNS", "Personalization", "personalization"]
