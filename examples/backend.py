"""A study's own server, which decides for all its participants at once and pushes the messages itself.

Its client bears a named token with the scopes `decide` and `outcomes`. `docs/backends.md` explains it.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import httpx

BATCH = 500
WAITS = (1, 2, 4, 8)  # seconds, after each try that fails
Json = dict[str, Any]


class Backend:
    """`push(item, decision)` shows a message, and says whether it reached the participant.

    A step that fails is safe to run again, and gets the same decisions. So `push` must ignore a decision point that it
    has had before, as push services do when given the point as the message's key.
    """

    def __init__(self, client: httpx.Client, push: Callable[[Json, Json], bool]) -> None:
        self.client, self.push = client, push

    def decide(self, items: Sequence[Json]) -> list[Json]:
        """Each item has `participant`, `date`, `slot`, `available`, `context` and, if needed, `component`.

        Returns a result for each. One whose `reason` is `withdrawn`, or whose `status` is 404, is for somebody who
        has left or is no longer enrolled: stop asking about them.
        """
        results = self._send_all("decisions", items)
        for item, result in zip(items, results, strict=True):
            if result.get("action") and not self.push(item, result):
                component = f"/components/{item['component']}" if item.get("component") else ""
                point = f"participants/{item['participant']}{component}/decisions/{item['date']}/{item['slot']}"
                self._request("PUT", f"{point}/delivery", {"delivered": False})
        return results

    def record_outcomes(self, items: Sequence[Json]) -> list[Json]:
        """Each item has `participant`, `date`, `slot`, `value` and, if needed, `component`."""
        return self._send_all("outcomes", items)

    def _send_all(self, kind: str, items: Sequence[Json]) -> list[Json]:
        results: list[Json] = []
        for first in range(0, len(items), BATCH):
            results += self._request("POST", kind, {kind: items[first : first + BATCH]})["results"]
        if refused := sum(result["status"] >= 400 for result in results):
            logging.warning("Stepcue refused %d of %d %s", refused, len(results), kind)
        return results

    def _request(self, method: str, path: str, body: Json) -> Any:
        for wait in WAITS:
            with suppress(httpx.TransportError):
                if not (reply := self.client.request(method, f"/v1/{path}", json=body)).is_server_error:
                    return reply.raise_for_status().json()
            time.sleep(wait)
        raise ConnectionError("Stepcue gave no answer; run this step again")
