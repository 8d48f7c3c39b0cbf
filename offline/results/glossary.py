"""The field's words, explained for a reader who has not read the docs."""

import re
from collections.abc import Mapping

# term -> the pattern that finds it on a page, and its gloss
COMMON = {
    "95% interval": (
        r"95% (interval|low|band)",
        "The values that the data leave plausible. Such intervals hold the truth in 95 trials out of 100.",
    ),
    "p": (
        r"\bp [=<]|^p$",
        "How often chance alone would give a result at least this striking. Below 0.05 is usually taken as evidence.",
    ),
    "Standard error": (r"standard error", "How much an estimate would vary from one such trial to the next."),
    "Decision point": (r"decision point", "A moment at which a participant could be sent something, or not."),
    "Available": (
        r"\b(un)?availab",
        "Able to be sent something at that moment: not driving, for example. Only these points are randomized.",
    ),
    "Policy": (r"\bpolic(y|ies)\b", "A rule that sets the probability of sending at each decision point."),
    "Sampler": (
        r"\b(sampler|bandit)\b",
        "The learning policy, also called a bandit. The likelier it finds that sending helps, the more often it sends.",
    ),
    "Prior": (r"\bprior\b", "What the sampler believes before it has seen any of a participant's outcomes."),
    "Posterior": (r"\bposterior", "What the sampler believes, given the outcomes that it has seen."),
    "Pooling": (r"\bpool(s|ed|ing)\b", "Letting what is learned from each participant inform the others' policies."),
    "Dosage": (r"\bdosage\b", "How much a participant has been sent lately."),
    "Regret": (
        r"\bregret\b",
        "The outcome lost by not following the best policy, which knows the truth. Lower is better, and 0 is perfect.",
    ),
    "Moderator": (r"\bmoderat(or|ed|ion)", "Something known beforehand on which the size of the effect may depend."),
    "Arm": (r"\barms?\b", "A group to which a participant is assigned once, at enrolment."),
    "Held out": (r"\bheld.out\b", "Kept out of a fit, so that the fit can be tested on data that it has not seen."),
    "Log scale": (
        r"\blog scale\b|\blog\(",
        "The natural logarithm of the outcome. A difference of 0.1 on it is about 10% more, and 0.7 is about double.",
    ),
}


def glosses_for(text: str, own: Mapping[str, str]) -> dict[str, str]:
    """A result's `own` glosses and those of the common terms in `text`, in alphabetical order."""
    common = {term: gloss for term, (pattern, gloss) in COMMON.items() if re.search(pattern, text, re.I | re.M)}
    by_key = {term.casefold(): (term, gloss) for term, gloss in (common | dict(own)).items()}
    return dict(by_key[key] for key in sorted(by_key))
