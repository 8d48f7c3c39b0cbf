"""A phone's whole side of the protocol, to port to your app. `docs/connecting-an-app.md` explains each step."""

import json
import logging
from datetime import date
from pathlib import Path
from typing import Any

import httpx

TRY_LATER = {401, 408, 429}  # and any 5xx. A 401 lasts until the phone is given its new token.


class Offline(Exception):
    """No answer came. The request may or may not have been carried out, and is safe to send again."""


class Phone:
    """`client` has the service's address, the participant's token and a timeout. `storage` survives restarts."""

    def __init__(self, client: httpx.Client, participant: str, storage: Path) -> None:
        self.client, self.home, self.storage = client, f"/v1/participants/{participant}", storage
        blank = {"study_version": 1, "schedule": {}, "decided": [], "outbox": []}
        self.state: dict[str, Any] = json.loads(storage.read_text()) if storage.exists() else blank

    def should_suggest(self, today: date, slot: int, available: bool, context: dict[str, Any]) -> bool:
        """Call this at every decision point, available or not. It says yes at most once for a point."""
        point = f"{today}/{slot}"
        if point in self.state["decided"]:
            return False
        body = {"available": available, "context": context}
        try:
            self._empty_outbox()  # first, so that suggestions sent offline count toward this point's dosage
            action = self._request("PUT", f"decisions/{point}", body).raise_for_status().json()["action"]
        except Offline:
            # With nothing in the schedule no suggestion was possible, which is what unavailable means.
            available = available and point in self.state["schedule"]
            action = self.state["schedule"][point] if available else 0
            report = {"available": available, "action": action, "study_version": self.state["study_version"]}
            self.state["outbox"].append([f"decisions/{point}/fallback", body | report])
        self.state["decided"] = [*self.state["decided"][-100:], point]
        self._save()
        return bool(action)

    def record_outcome(self, day: date, slot: int, value: float) -> None:
        """Call it again with another value to correct one."""
        self.state["outbox"].append([f"decisions/{day}/{slot}/outcome", {"value": value}])
        self._save()

    def record_never_shown(self, day: date, slot: int) -> None:
        self.state["outbox"].append([f"decisions/{day}/{slot}/delivery", {"delivered": False}])
        self._save()

    def sync(self, today: date) -> bool:
        """Send what is waiting and renew the schedule. Call it every few hours. False if there was no connection."""
        try:
            self._empty_outbox()
            schedule = self._request("GET", f"fallback?start={today}").raise_for_status().json()
        except Offline:
            return False
        in_study = [point for point in schedule["decisions"] if point["reason"] == "fallback"]
        self.state["schedule"] = {f"{point['date']}/{point['slot']}": point["action"] for point in in_study}
        self.state["study_version"] = schedule["study_version"]
        self._save()
        return True

    def _empty_outbox(self) -> None:
        """In order, since an outcome needs its decision to be there."""
        while self.state["outbox"]:
            reply = self._request("PUT", *self.state["outbox"][0])
            if reply.is_error:  # it would be refused again
                logging.warning("Stepcue refused request %s", reply.headers.get("X-Request-Id"))
            del self.state["outbox"][0]
            self._save()

    def _request(self, method: str, path: str, body: object = None) -> httpx.Response:
        try:
            reply = self.client.request(method, f"{self.home}/{path}", json=body)
        except httpx.TransportError as error:
            raise Offline from error
        if reply.is_server_error or reply.status_code in TRY_LATER:
            raise Offline
        return reply

    def _save(self) -> None:
        draft = self.storage.with_suffix(".new")
        draft.write_text(json.dumps(self.state))
        draft.replace(self.storage)
