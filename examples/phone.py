"""A phone's whole side of the protocol, to port to your app. `docs/connecting-an-app.md` explains each step."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import httpx

TRY_LATER = {401, 403, 408, 429}  # and any 5xx. A 401 or 403 lasts until the phone is given its right token.
Json = dict[str, Any]


class Offline(Exception):
    """No answer came. The request may or may not have been carried out, and is safe to send again."""


class Stopped(Exception):
    """The participant has withdrawn or been erased."""


class Phone:
    """`client` has the service's address, the participant's token and a timeout. `storage` survives restarts.

    In a study with several components, name them all in `components`, and one in each call.
    """

    def __init__(
        self, client: httpx.Client, participant: str, storage: Path, components: Sequence[str] = ("",)
    ) -> None:
        self.client, self.home, self.storage = client, f"/v1/participants/{participant}", storage
        blank = {"study_version": 1, "schedule": {}, "cap": None, "sent": [], "decided": []}
        fresh = json.dumps({"stopped": False, "outbox": [], "components": dict.fromkeys(components, blank)})
        self.state: Json = json.loads(storage.read_text() if storage.exists() else fresh)

    def should_suggest(self, today: date, slot: int, available: bool, context: Json, component: str = "") -> bool:
        return self.decide(today, slot, available, context, component) > 0

    def decide(self, today: date, slot: int, available: bool, context: Json, component: str = "") -> int:
        """0 to show nothing, or k to show the k-th option. Call it at every decision point, available or not.

        It gives a send at most once for a point.
        """
        point = f"{today}/{slot}"
        if self.state["stopped"] or point in (own := self.state["components"][component])["decided"]:
            return 0
        path, body = _path(component, f"decisions/{point}"), {"available": available, "context": context}
        try:
            self._empty_outbox()  # first, so that what was sent offline counts toward this point's dosage and cap
            reply = self._request("PUT", path, body).raise_for_status().json()
            self._heed(reply["reason"])
            action: int = reply["action"]
        except Stopped:
            return 0
        except Offline:
            report = _follow_schedule(own, today, slot, available)
            action = report["action"]
            self.state["outbox"].append(["PUT", f"{path}/fallback", body | report])
        own["decided"] = [*own["decided"][-5000:], point]
        if action and own["cap"] and {"date": str(today), "slot": slot} not in own["sent"]:
            own["sent"].append({"date": str(today), "slot": slot})
        self._save()
        return action

    def record_outcome(self, day: date, slot: int, value: float, component: str = "") -> None:
        """Call it again with another value to correct one."""
        self._queue("PUT", _path(component, f"decisions/{day}/{slot}/outcome"), {"value": value})

    def retract_outcome(self, day: date, slot: int, component: str = "") -> None:
        self._queue("DELETE", _path(component, f"decisions/{day}/{slot}/outcome"), None)

    def record_never_shown(self, day: date, slot: int, component: str = "") -> None:
        self._queue("PUT", _path(component, f"decisions/{day}/{slot}/delivery"), {"delivered": False})

    def record_move(self, timezone: str) -> None:
        """Call it when the phone's time zone changes, since the service checks dates against the one that it knows."""
        self._queue("PUT", "timezone", {"timezone": timezone})

    def sync(self, today: date) -> bool:
        """Send what is waiting and renew the schedule. Call it every few hours. False if there was no connection."""
        try:
            with suppress(Stopped):
                self._empty_outbox()
                for component, own in self.state["components"].items():
                    reply = self._request("GET", _path(component, f"fallback?start={today}")).raise_for_status().json()
                    if reply["decisions"][0]["reason"] == "withdrawn":
                        self._stop()
                    entries = [entry for entry in reply["decisions"] if entry["reason"] in ("fallback", "capped")]
                    own["schedule"] = {f"{entry['date']}/{entry['slot']}": entry for entry in entries}
                    own["study_version"], own["cap"] = reply["study_version"], reply.get("cap")
                    own["sent"] = own["cap"]["sent"] if own["cap"] else []
                    self._save()
        except Offline:
            return False
        return True

    def _heed(self, reason: str) -> None:
        """A stop that the phone has heard of holds if it then goes offline."""
        if reason == "withdrawn":
            self._stop()
        if reason in ("paused", "ended"):
            for own in self.state["components"].values():
                own["schedule"] = {}

    def _stop(self) -> None:
        """Forget everything and never ask again, so that not even a restored backup of the service can restart it."""
        self.state = {"stopped": True, "outbox": [], "components": {}}
        self._save()
        raise Stopped

    def _queue(self, method: str, path: str, body: Json | None) -> None:
        if not self.state["stopped"]:
            self.state["outbox"].append([method, path, body])
            self._save()

    def _empty_outbox(self) -> None:
        """In order, since an outcome needs its decision to be there."""
        while self.state["outbox"]:
            reply = self._request(*self.state["outbox"][0])
            if reply.is_error:  # it would be refused again
                logging.warning("Stepcue refused request %s", reply.headers.get("X-Request-Id"))
            del self.state["outbox"][0]
            self._save()

    def _request(self, method: str, path: str, body: object = None) -> httpx.Response:
        try:
            reply = self.client.request(method, f"{self.home}/{path}", json=body)
        except httpx.TransportError as error:
            raise Offline from error
        if reply.status_code == 410:
            self._stop()
        if reply.is_server_error or reply.status_code in TRY_LATER:
            raise Offline
        return reply

    def _save(self) -> None:
        draft = self.storage.with_suffix(".new")
        draft.write_text(json.dumps(self.state))
        draft.replace(self.storage)


def _path(component: str, rest: str) -> str:
    return f"components/{component}/{rest}" if component else rest


def _follow_schedule(own: Json, today: date, slot: int, available: bool) -> Json:
    """The report of a point without a connection."""
    report = {"available": available, "action": 0, "study_version": own["study_version"]}
    if (entry := own["schedule"].get(f"{today}/{slot}")) is None:
        return report | {"available": False, "scheduled": False}  # no suggestion was possible
    if entry["reason"] == "capped" or (own["cap"] and _would_break(own["cap"], own["sent"], today, slot)):
        return report | {"capped": True}
    return report | {"action": entry["action"] if available else 0}


def _would_break(cap: Json, sent: list[Json], today: date, slot: int) -> bool:
    others = [((date.fromisoformat(send["date"]) - today).days, send["slot"] - slot) for send in sent]
    too_many = cap["per_day"] is not None and sum(days == 0 for days, _ in others) >= cap["per_day"]
    return too_many or any(abs(days * cap["slots_per_day"] + slots) <= cap["gap"] for days, slots in others)
