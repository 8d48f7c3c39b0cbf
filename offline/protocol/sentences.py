"""A study's keys, read out as sentences."""

from collections.abc import Iterator

from offline.results.labels import a_send
from offline.results.numbers import joined
from policy import Component, Study
from policy.study import History
from stepcue.output import counted


def chance(probability: float) -> str:
    return f"{100 * probability:.3g}%"


def shared_sentences(study: Study) -> Iterator[str]:
    """What holds for every component."""
    if study.arms:
        total = sum(arm.share for arm in study.arms.values())
        shares = joined(f"{arm.share} in {total} to {name}" for name, arm in study.arms.items())
        yield f"At enrolment each participant is allocated to an arm, in permuted blocks: {shares}."
    for name, arm in study.arms.items():
        if arm.probability is None:
            yield f"The {name} arm follows the rules below."
        elif arm.probability:
            yield f"In the {name} arm the chance of a send is always {chance(arm.probability)}, under the same caps."
        else:
            yield f"The {name} arm is sent nothing. Its contexts and outcomes are still logged."
    if study.inputs:
        yield f"At each decision point the phone may report: {'; '.join(map(study.label, study.inputs))}."
    for name, history in study.history.items():
        yield f"The service keeps “{study.label(name)}”: {_history(study, history)}."


def _history(study: Study, history: History) -> str:
    what = {"sent": "sends", "outcome": "outcomes"}.get(history.of) or study.label(history.of)
    where = f" in {joined(history.components)}" if history.components else ""
    span = f"over the last {counted(history.window, 'decision point')}" if history.window else "since the start"
    fading = f", each point counting {history.decay:.3g} times as much as the next" if history.decay < 1 else ""
    return f"the {history.kind} of {what}{where} {span}{fading}"


def component_sentences(study: Study) -> Iterator[str]:
    """Who is asked when, how a probability is set and limited, what is learned, and what happens offline."""
    component, policy = Component(study), study.policy
    kinds = f", and if so which ({' or '.join(study.options)})" if len(study.options) > 1 else ""
    times = {1: "Once", 2: "Twice"}.get(study.slots_per_day, f"{study.slots_per_day:,} times")
    yield (
        f"{times} a day, when the app chooses, it asks whether to send {a_send(study)}{kinds}. "
        "Nothing is sent to someone who is "
        "unavailable, paused or withdrawn."
    )
    kind = {"binary": "yes or no", "count": "a count"}.get(study.outcome.kind)
    low, high = study.outcome.range
    span = f"from {low:,.10g} to {high:,.10g} {study.outcome.unit or ''}".strip()
    yield f"The outcome is {study.outcome.label or 'a number'}: {kind or span}."
    if policy.warm_up:
        days, probability = counted(policy.warm_up.days, "day"), chance(policy.warm_up.probability)
        yield f"For each participant's first {days} the chance is {probability}."
    yield from _allocation(study)
    least, greatest = component.limits
    if least < greatest:
        yield f"At an available point the chance of a send is never below {chance(least)} or above {chance(greatest)}."
    yield from _cap(study)
    yield from _learning(study) if study.learns else ["Nothing is learned: outcomes do not change later chances."]
    offline = chance(policy.clipped_fallback_probability)
    offline += " after the warm-up" * bool(policy.warm_up) + " and under the same cap" * bool(policy.cap)
    yield (
        f"A phone with no connection follows a schedule fetched up to {counted(policy.fallback_days, 'day')} ahead, "
        f"randomized at {offline}. It reports what it did when it reconnects, and cannot hear of a pause or a "
        "withdrawal until then."
    )


def _allocation(study: Study) -> Iterator[str]:
    policy, rule = study.policy, study.policy.allocation
    if rule.probabilities:
        each = joined(
            f"{chance(p)} for {name}" for name, p in zip(study.options or ["it"], rule.probabilities, strict=True)
        )
        yield f"The chance of a send is fixed at {chance(rule.total)}{f': {each}' * (len(study.options) > 1)}."
        return
    if policy.clip[0] == policy.clip[1]:
        yield f"The chance of a send is fixed at {chance(policy.clip[0])}, since its two limits are equal."
    elif rule.remaining:
        yield (
            f"It aims at {rule.per_day:g} sends a day. What is left of that is spread "
            "over this point and those that the "
            f"phone says are still to come ({study.label(rule.remaining)})."
        )
    elif rule.between:
        start, end = map(chance, rule.between)
        yield (
            "The chance of a send rises evenly between its limits as the belief that it "
            f"helps goes from {start} to {end}."
        )
    elif rule.rule == "smooth":
        yield (
            "The chance of a send rises smoothly with its expected effect, and is halfway "
            f"at an effect of {rule.centre:.3g}."
        )
    else:
        yield "The chance of a send is the model's belief that it would help (Thompson sampling)."
    if study.option_count > 1:
        floor = chance(Component(study).settings.floor)
        yield (
            "An option is chosen more often the likelier it is to be the best, and "
            f"always gets at least {floor} of sends."
        )
    if policy.dosage and policy.dosage.strength:
        window = counted(policy.dosage.window, "decision point")
        yield (
            f"The chance falls after more than {counted(policy.dosage.target, 'send')} "
            f"in {window}. That is no hard cap."
        )


def _cap(study: Study) -> Iterator[str]:
    if (cap := study.policy.cap) is None:
        yield f"There is no cap: by chance there could be {counted(study.slots_per_day, 'send')} on any day."
        return
    if cap.per_day:
        yield f"A cap allows at most {counted(cap.per_day, 'send')} a day."
    if cap.gap:
        yield f"A cap leaves {counted(cap.gap, 'decision point')} empty after each send, across midnight too."


def _learning(study: Study) -> Iterator[str]:
    policy = study.policy
    source = {
        False: "each participant's own outcomes alone",
        True: "everybody's outcomes, while each participant keeps a model of their own",
        "full": "everybody's outcomes, in one model for all",
    }[policy.pooling]
    yield f"Each night it learns from {source}{', and slowly forgets' * (policy.gamma < 1)}."
    if moderators := [study.label(term) for term in study.prior.effect if term != "intercept"]:
        yield f"The effect of a send may depend on: {'; '.join(moderators)}."
    if policy.cost:
        costs = (
            f"{amount:g}{f' × {study.label(term)}' * (term != 'intercept')}" for term, amount in policy.cost.items()
        )
        yield f"In learning, a send is charged {joined(costs)}. The stored outcome is not changed."
    if policy.long_run:
        yield f"It also counts what a send does to later outcomes, by raising {study.label(policy.long_run.feature)}."
        if not policy.pooling:
            yield (
                "That needs a cohort to learn from, and this study does not pool, so it "
                "will gain nothing: set pooling = true."
            )
