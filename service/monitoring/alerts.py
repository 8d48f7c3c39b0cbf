"""Telling a webhook when a check turns red, and when the trial has recovered."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import httpx

from service.monitoring.health import Finding, Health
from service.storage.database import DatabaseUnavailable
from service.storage.staff_schema import alerts
from service.trial.trial import Trial

POLL_SECONDS = 60
POST_SECONDS = 10  # well within a turn, so that no other server posts the same alert meanwhile
log = logging.getLogger("stepcue")


def keep_alerting(trial: Trial, url: str) -> None:
    """Check the trial every minute, for ever. Every worker of every server may call this in a thread."""
    while True:
        try:
            alert(trial, url)
        except DatabaseUnavailable as error:
            log.error("alert failed", extra={"facts": {"cause": str(error)}})
        except Exception:
            log.exception("alert failed")
        time.sleep(POLL_SECONDS + 1)


def alert(trial: Trial, url: str) -> None:
    """Take this minute's turn, unless another worker has, and post what has changed since the last alert.

    An alert counts as posted once the webhook accepts it, so one that fails is tried again at the next turn.
    """
    now, row = trial.clock(), alerts.c
    turn = alerts.update().where(~row.checked_at.between(now - POLL_SECONDS, now + POLL_SECONDS))
    with trial.database.writing() as connection:
        last = connection.execute(turn.values(checked_at=now).returning(row.posted, row.red)).first()
    if last is None:
        return
    with trial.database.reading() as connection:
        health = Health(trial, connection)
    red = [finding for finding in health.findings if finding.level == "red"]
    told, names = set(last.red.split(",")) - {""}, {finding.check.name for finding in red}
    is_news = bool(names - told or (told and not names))
    if names != told and (not is_news or _post(url, _message(health, red, last.posted + 1))):
        with trial.database.writing() as connection:
            connection.execute(alerts.update().values(red=",".join(sorted(names)), posted=last.posted + is_news))


def _message(health: Health, red: Sequence[Finding], number: int) -> dict[str, Any]:
    """It names checks and counts participants, and says nothing of any one of them. Chat services show `text`."""
    study = health.as_of.study.name
    causes = "; ".join(f"{finding.check.title}: {finding.summary}" for finding in red)
    # In a chat service's markup, angle brackets make links and mentions.
    shown = study.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {
        "text": f"Stepcue: {shown} is red. {causes}." if red else f"Stepcue: {shown} is no longer red.",
        "event": "red" if red else "recovered",
        "number": number,
        "study": study,
        "level": health.level,
        "checks": {finding.check.name: {"red": finding.red, "yellow": finding.yellow} for finding in red},
        "checked_at": health.as_of.now,
    }


def _post(url: str, message: dict[str, Any]) -> bool:
    """Whether it was accepted. The URL often holds a secret, so it stays out of the log."""
    try:
        with httpx.stream("POST", url, json=message, timeout=POST_SECONDS) as reply:
            cause = None if reply.is_success else f"the webhook answered {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = f"the webhook cannot be reached ({type(error).__name__})"
    if cause:
        log.error("alert failed", extra={"facts": {"cause": cause}})
    else:
        log.info("alert", extra={"facts": {"event": message["event"], "checks": list(message["checks"])}})
    return cause is None
