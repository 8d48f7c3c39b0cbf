"""One logged decision taken apart, under the study version and posterior that made it."""

import json
import math
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from policy import Study
from policy.component import Explanation
from service.monitoring.course import read_events, read_lost
from service.monitoring.words import plain_number, share
from service.storage.schema import decisions, posteriors
from service.trial.calendar import ONE_DAY, local_time
from service.trial.learners import learners
from service.trial.log import Point, read_points
from service.trial.trial import Trial
from stepcue.output import counted


@dataclass(frozen=True)
class Account:
    """What there is to say of a decision. `study` is as it then stood for this participant, seen from the component."""

    point: Point
    study: Study
    logged_at: datetime  # on the participant's own clock at the time
    lost: str | None  # why a send was not shown
    learned_through: date | None  # None where the prior was used, or nothing is learned
    explanation: Explanation | None  # None unless the service drew it live

    @property
    def adds_up(self) -> bool:
        """Whether working it out again gives the logged probability."""
        return not self.explanation or math.isclose(self.explanation.probability, self.point.probability, abs_tol=1e-6)

    @property
    def inputs(self) -> list[tuple[str, str]]:
        context = json.loads(self.point.context)
        given = {
            name: None if context.get(name) in spec.missing else context.get(name)
            for name, spec in self.study.inputs.items()
        }
        return [(self.study.label(name), _amount(given[name], spec.unit)) for name, spec in self.study.inputs.items()]

    @property
    def history(self) -> list[tuple[str, str]]:
        study, known = self.study, json.loads(self.point.history or "{}")
        rows = [(study.label(name), _amount(known.get(name), spec.unit)) for name, spec in study.history.items()]
        if (dosage := study.policy.dosage) and self.point.dosage is not None:
            rows.append(
                (
                    f"{study.sends}s in the last {dosage.window} points",
                    f"{self.point.dosage}; the target is {dosage.target}",
                )
            )
        return rows

    @property
    def chances(self) -> dict[str, float]:
        """Each option's logged probability, if there are several."""
        logged = np.frombuffer(self.point.chances).tolist() if self.point.chances else []
        return dict(zip(self.study.options, logged, strict=False))

    @property
    def outcome(self) -> str:
        return _amount(self.point.outcome, self.study.outcome.unit)

    def sentences(self, blinded: bool, hides_sends: bool) -> list[str]:
        """What could be read to the participant over the phone."""
        point, study, at = self.point, self.study, self.logged_at
        when = f"{point.date:%A} {point.date.day} {point.date:%B}"
        if point.fallback:
            said = [f"On {when}, the phone had no connection, so it followed a schedule that was drawn in advance."]
        elif at.date() == point.date:
            said = [f"On {when} at {at:%H:%M}, the app asked whether to send {_one(study.sends)}."]
        else:
            said = [f"On {at.day} {at:%B} at {at:%H:%M}, the app asked whether to send {_one(study.sends)} on {when}."]
        if not (point.available or point.capped):
            return [*said, "It said that the participant was unavailable, so nothing was sent."]
        if hides_sends:
            return [*said, "Whether anything is sent is drawn by chance, under the study's rules."]
        if point.capped:
            return [*said, f"Nothing was sent, because the study allows {self.cap}."]
        if not point.probability:
            return [*said, "Nothing is ever sent in this participant's arm."]
        sent = _one(
            f"{study.options[point.action - 1]} {study.sends}" if study.options and point.action else study.sends
        )
        result = f"{sent} was sent" if point.action else "nothing was sent"
        said.append(f"The chance of sending was {share(point.probability, 1)}. It was drawn by chance, and {result}.")
        said += self._reasons(blinded) if self.adds_up else []
        if self.lost:
            said.append(
                "A pause or withdrawal then cancelled it." if self.lost == "cancelled" else "The phone never showed it."
            )
        return said

    @property
    def cap(self) -> str | None:
        if (cap := self.study.policy.cap) is None:
            return None
        limits = [f"at most {cap.per_day} a day"] * bool(cap.per_day)
        return " and ".join(limits + [f"none within {counted(cap.gap, 'decision point')} of another"] * bool(cap.gap))

    def _reasons(self, blinded: bool) -> list[str]:
        study, why = self.study, self.explanation
        if why is None:
            return []
        if why.rule in ("warm_up", "fixed"):
            return [f"The study fixes that chance{' in the first days' * (why.rule == 'warm_up')}."]
        said = []
        if why.rule == "budget":
            said.append(f"The chance is set to spread about {study.policy.allocation.per_day:g} sends over the day.")
        elif blinded:
            said.append("The chance follows from the situation at the time and from what the study has learned.")
        else:
            direction = "raise" if why.mean > 0 else "lower"
            outcome = f"the outcome ({study.outcome.label})" if study.outcome.label else "the outcome"
            said.append(f"Sending was expected to {direction} {outcome}{self._chief_cause(why)}.")
        if why.penalty:
            said.append(
                f"The chance was lowered because {counted(self.point.dosage or 0, study.sends)} had been sent lately."
            )
        if not math.isclose(why.unlimited, why.probability, abs_tol=1e-9):
            said.append(
                f"It was at the {'highest' if why.unlimited > why.probability else 'lowest'} that the study allows."
            )
        return said

    def _chief_cause(self, why: Explanation) -> str:
        amounts: dict[str, float] = {}
        for part in why.contributions:
            amounts[part.term] = amounts.get(part.term, 0) + math.copysign(1, why.mean) * part.amount
        if math.copysign(1, why.mean) * why.later > max(amounts.values()):
            return ", mainly through what it does to later ones"
        chief = max(amounts, key=lambda term: amounts[term])
        if chief == "intercept":
            return ", as it is on the whole"
        return f", mainly because of {self.study.label(self.study.features[chief].input or chief)}"


def read_account(
    trial: Trial, connection: Connection, participant: Any, when: date, component: int, slot: int
) -> Account | None:
    """`participant` is a row of `participants`. None means that nothing is logged at this point."""
    points = read_points(connection, [participant.key], when - ONE_DAY, when)
    if (point := next((one for one in points if (one.component, one.slot) == (component, slot)), None)) is None:
        return None
    row, version = decisions.c, trial.version(point.study_version)
    that_day = select(*row["revision", "slot", "probability", "created_at"]).where(
        row.participant == participant.key, row.date == when, row.component == component, row.revision <= point.revision
    )
    *earlier, own = connection.execute(that_day.order_by(row.revision)).all()
    moves = (
        json.loads(event.details) for event in read_events(connection, participant.key) if event.revision < own.revision
    )
    zone = next((move["timezone"] for move in moves if "timezone" in move), participant.timezone)

    decider, learned_through, explanation = version.component(component, participant.arm), None, None
    if point.available and point.day is not None and point.probability and not point.fallback:
        used = select(*posteriors.c["last_date", "last_day", "numbers"]).where(
            posteriors.c.participant == participant.key, posteriors.c.version == point.posterior_version
        )
        learned_through, last_day, numbers = connection.execute(used).first() or (None, -1, None)
        posterior = learners(version).posterior(numbers, component) if decider.learns else decider.prior
        known = json.loads(point.history or "{}")
        history = [math.nan if known.get(name) is None else known[name] for name in version.study.history]
        sources = decider.encode(point.day, slot, json.loads(point.context), history)
        steps = (point.day - last_day - 1) * decider.study.slots_per_day + slot - 1
        spent = sum({other.slot: other.probability for other in earlier}.values())
        explanation = decider.explain(posterior, steps, sources, point.dosage or 0, spent)
    lost = read_lost(connection, participant.key, when, when).get(point.revision)
    return Account(point, decider.study, local_time(zone, own.created_at), lost, learned_through, explanation)


def _amount(value: float | str | None, unit: str | None) -> str:
    if value is None or isinstance(value, str):
        return value or "missing"
    return f"{plain_number(value)} {unit or ''}".strip()


def _one(noun: str) -> str:
    return f"{'an' if noun[0].lower() in 'aeiou' else 'a'} {noun}"
