"""The examples at `/docs`. Sent as they stand and in the order of the page, each is accepted."""

from datetime import date, timedelta
from typing import Any

from policy.study import Input, Outcome
from service.trial.calendar import local_time
from service.trial.draws import uniform_draw
from service.trial.fallback import scheduled_chances
from service.trial.trial import StudyVersion, Trial

TIMEZONE = "America/Detroit"
IDS_TRIED = 1000


class Examples:
    """For one made-up participant, on today's date.

    A delivery can be reported only of a send, so their id is one whose fallback schedule sends at each last slot.
    """

    def __init__(self, trial: Trial, version: StudyVersion) -> None:
        self._trial, self._version = trial, version
        self._today = today(trial)
        arms = version.study.arms
        self._arm = next((name for name, arm in arms.items() if arm.probability != 0), next(iter(arms), None))
        ids = [f"example-{number}" for number in range(1, IDS_TRIED)]
        components = range(len(version.slots))
        self._id = next((id for id in ids if all(self._scheduled(id, index) for index in components)), ids[0])

    def path(self, view: str, component: int) -> dict[str, Any]:
        offline = view in ("report_fallback", "report_delivery")
        return {"id": self._id, "date": self._day(0), "slot": self._version.slots[component] if offline else 1}

    def body(self, view: str, component: int) -> dict[str, Any]:
        study = self._version.component(component).study
        situation = {"available": True, "context": {name: _typical(spec) for name, spec in study.inputs.items()}}
        point = {"participant": self._id, "date": self._day(0), "slot": 1}
        action, value = self._scheduled(self._id, component), _typical(study.outcome)
        arm = {"arm": self._arm} if self._arm else {}  # given, so that the example takes no place in a block
        bodies: dict[str, dict[str, Any]] = {
            "enrol": {"timezone": TIMEZONE, "start_date": self._day(0), "end_date": self._day(41), **arm},
            "change_timezone": {"timezone": "America/New_York"},
            "decide": situation,
            "record_outcome": {"value": value},
            "report_fallback": situation | {"action": action, "study_version": self._version.number},
            "report_delivery": {"delivered": False},
            "decide_many_points": {"decisions": [point | situation]},
            "record_many_outcomes": {"outcomes": [point | {"value": value}]},
            "pause": {"date": self._day(7), "until": self._day(14), "reason": "On holiday"},
            "resume": {"date": self._day(10), "reason": "Coming home early"},
            "cancel_pause": {"date": self._day(7), "reason": "The holiday is off"},
            "correct_dates": {"end_date": self._day(48), "reason": "Agreed to one more week"},
            "add_note": {"text": "Called about the tracker"},
            "replace_token": {"reason": "Lost the phone"},
            "withdraw": {"reason": "Moved away"},
        }
        return bodies.get(view, {})

    def _day(self, day: int) -> str:
        return str(self._today + timedelta(days=day))

    def _scheduled(self, id: str, index: int) -> int:
        component = self._version.component(index, self._arm)
        draw = uniform_draw(self._trial.secret, id, self._today, self._version.slots[index], True, index)
        return component.choose(scheduled_chances(component, self._today, self._today), draw)


def today(trial: Trial) -> date:
    return local_time(TIMEZONE, trial.clock()).date()


def _typical(spec: Input | Outcome) -> float | str:
    """The first level, or a round number in range. A wide range mostly leaves room for a long tail, so it is low."""
    if spec.range is None:
        return (getattr(spec, "levels", None) or ("",))[0]
    low, high = spec.range
    value = round(min((low + high) / 2, max(low, 0) + 500) + 0.25)
    return value if low <= value <= high else low
