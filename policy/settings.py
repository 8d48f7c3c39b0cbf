"""Turning a component's keys into the numbers that compiled code takes."""

from typing import Literal, NamedTuple

import numpy as np

from policy.algorithm import ALONE, BUDGET, CLIP, FIXED, FULL, PARTIAL, RAMP, SMOOTH, Integers, Settings
from policy.study import Coefficient, Study
from policy.study.component import USUAL_FLOORS

_RULES = {"clip": CLIP, "ramp": RAMP, "smooth": SMOOTH, "budget": BUDGET, "fixed": FIXED}
_POOLING = {False: ALONE, True: PARTIAL, "full": FULL}


class Term(NamedTuple):
    """One coefficient of the model."""

    part: Literal["effect", "baseline", "probability"]
    option: str | None  # None in the baseline, and where the component has no named options
    name: str  # `intercept` or a feature
    prior: Coefficient


def model_terms(study: Study) -> list[Term]:
    """The coefficients, in the order that a posterior holds them."""
    effects = [
        Term("effect", option, name, coefficient)
        for option in study.options or (None,)
        for name, coefficient in study.prior.of_option(option).items()
    ]
    baseline = [Term("baseline", None, name, coefficient) for name, coefficient in study.prior.baseline.items()]
    return (
        effects + baseline + [term._replace(part="probability") for term in effects if study.policy.probability_terms]
    )


def places(terms: int) -> tuple[Integers, Integers]:
    """Where each term's mean, and its variance, stand in a posterior."""
    means = np.cumsum(np.arange(terms) + 1) - 1
    return means, means + 1 + np.arange(terms)


def settings_of(study: Study) -> Settings:
    policy, allocation, options = study.policy, study.policy.allocation, study.option_count
    features, terms = ["intercept", *study.features], model_terms(study)
    means, variances = places(len(terms))
    prior = np.zeros(variances[-1] + 1)
    prior[means], prior[variances] = [term.prior.mean for term in terms], [term.prior.variance for term in terms]
    first, second = allocation.between or (
        allocation.centre or allocation.per_day or 0,
        allocation.steepness or study.slots_per_day,
    )
    shares = (*(allocation.probabilities or ()), allocation.total) if allocation.total else (1,) * options + (options,)
    settings = Settings(
        prior=prior,
        terms=np.array([features.index(term.name) for term in terms], dtype=np.int64),
        options=options,
        effects=options * len(study.prior.effect),
        probability_terms=policy.probability_terms,
        needed=options * len(study.prior.effect),
        noise_variance=policy.noise_variance,
        gamma=policy.gamma,
        action_centering=policy.action_centering,
        cost=np.array([policy.cost.get(name, 0.0) for name in features if policy.cost], dtype=float),
        learns=study.learns,
        pooling=_POOLING[policy.pooling],
        window=policy.dosage.window if policy.dosage else 1,
        target=policy.dosage.target if policy.dosage else 0,
        strength=policy.dosage.strength if policy.dosage else 0.0,
        burden_term=-1,
        burden_effect_term=-1,
        later_weight=0.0,
        rate_at_zero=0.0,
        rate_slope=0.0,
        rule=_RULES[allocation.rule],
        low=policy.clip[0],
        high=policy.clip[1],
        first=float(first),
        second=float(second),
        remaining=list(study.sources).index(allocation.remaining or "day"),
        floor=policy.option_floor or USUAL_FLOORS / options,
        shares=np.array(shares, dtype=float),
        warm_up_days=policy.warm_up.days if policy.warm_up else 0,
        warm_up_probability=policy.warm_up.probability if policy.warm_up else 0.0,
        per_day=(policy.cap and policy.cap.per_day) or 0,
        gap=policy.cap.gap if policy.cap else 0,
    )
    return _with_long_run(settings, study)


def _with_long_run(settings: Settings, study: Study) -> Settings:
    """One send raises a history by λ^(k − 1) at the k-th point after it, so the discounted rise is γ / (1 − γλ)."""
    if (long_run := study.policy.long_run) is None:
        return settings
    name, discount = long_run.feature, long_run.discount
    feature = study.features[name]
    decay = study.history[feature.input or ""].decay
    term = settings.effects + list(study.prior.baseline).index(name)
    in_third_block = study.policy.probability_terms and name in study.prior.effect
    return settings._replace(
        needed=len(settings.terms) if in_third_block else term + 1,
        burden_term=term,
        burden_effect_term=list(study.prior.effect).index(name) if in_third_block else -1,
        later_weight=long_run.availability * discount / ((1 - discount * decay) * feature.sd),
        rate_at_zero=feature.mean * (1 - decay),
        rate_slope=feature.sd * (1 - decay),
    )
