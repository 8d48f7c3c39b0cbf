"""Logging in and out. Sessions and failed attempts are rows in the database, so every replica honours them."""

import hmac
import math
import secrets
import threading
from dataclasses import dataclass, field
from functools import cache

from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite
from werkzeug.security import check_password_hash, generate_password_hash

from service.monitoring.accounts import ADMIN, RESERVED, SHARED, Staff, find_account, plain_name
from service.storage.staff_schema import accounts, login_attempts, sessions
from service.trial.participants import hash_token
from service.trial.trial import Trial
from stepcue.errors import StepcueError

SESSION_SECONDS = 12 * 3600
ATTEMPT_SECONDS = 15 * 60
FROM_ONE_SOURCE, FROM_ALL_STRANGERS = 10, 100  # wrong passwords for one name in that time


def login_name(typed: str) -> str:
    """The account that is meant, or "" for the passwords of the settings."""
    return "" if (name := plain_name(typed)) in RESERVED else name


class WrongPassword(StepcueError):
    pass


class TooManyAttempts(StepcueError):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)
        wait = f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "a minute"
        super().__init__(f"Too many attempts. Try again in {wait}.")


@dataclass
class Sessions:
    """Without a name, the password is the admin token or the shared one. Changing a password ends its sessions."""

    trial: Trial
    admin_token: str
    shared_password: str
    _hashing: threading.Lock = field(default_factory=threading.Lock)

    def log_in(self, name: str, password: str, address: str, browser: str | None = None) -> str:
        """Returns the new session's token. `browser` identifies one in which this name has logged in before.

        Attempts are counted for each name and address, so one person's mistakes or guesses hold up nobody else. An
        address can be forged, so all addresses share a second limit, from which a known browser is free.
        """
        name = login_name(name)
        limits = {f"browser/{browser}": FROM_ONE_SOURCE}
        if browser is None:
            limits = {f"address/{address}": FROM_ONE_SOURCE, "strangers": FROM_ALL_STRANGERS}
        sources = {self._digest(f"{source}\n{name}"): limit for source, limit in limits.items()}
        self._count_attempt(sources)
        who, credential = self._verify(name, password.strip())

        token, now = secrets.token_urlsafe(32), self.trial.clock()
        row = {"account": who, "credential": self._digest(credential), "expires_at": now + SESSION_SECONDS}
        with self.trial.database.writing() as connection:
            for source in sources:  # only wrong passwords count
                forgiven = login_attempts.update().values(attempts=login_attempts.c.attempts - 1)
                connection.execute(forgiven.where(login_attempts.c.source == source))
            connection.execute(sessions.delete().where(sessions.c.expires_at <= now))
            connection.execute(sessions.insert(), row | {"token_hash": hash_token(token)})
            connection.execute(accounts.update().where(accounts.c.name == who).values(login_at=now))
        return token

    def staff(self, token: str) -> Staff | None:
        """Whose session this is, if it is still open."""
        query = select(sessions, accounts).outerjoin_from(sessions, accounts, accounts.c.name == sessions.c.account)
        is_open = (sessions.c.token_hash == hash_token(token)) & (sessions.c.expires_at > self.trial.clock())
        with self.trial.database.reading() as connection:
            row = connection.execute(query.where(is_open)).first()
        if row is None or row.disabled:
            return None
        named = Staff(row.name, row.role, row.blinded), row.password_hash or ""
        staff, credential = self._from_settings().get(row.account, named)
        return staff if hmac.compare_digest(row.credential, self._digest(credential)) else None

    def log_out(self, token: str) -> None:
        with self.trial.database.writing() as connection:
            connection.execute(sessions.delete().where(sessions.c.token_hash == hash_token(token)))

    def _from_settings(self) -> dict[str, tuple[Staff, str]]:
        # The shared password comes first, so that it is only a viewer even where it equals the admin token.
        return {SHARED.name: (SHARED, self.shared_password.strip()), ADMIN.name: (ADMIN, self.admin_token)}

    def _verify(self, name: str, password: str) -> tuple[str, str]:
        """Who this is, and the stored form of their password."""
        account = find_account(self.trial, name)
        if not name:
            for staff, expected in self._from_settings().values():
                if password and hmac.compare_digest(self._digest(password), self._digest(expected)):
                    return staff.name, expected
        # An unknown name takes as long as a known one, so the time does not tell which accounts exist.
        if name and self._matches(account.password_hash if account else None, password) and account:
            return name, account.password_hash
        raise WrongPassword("That name or password is wrong.")

    def _matches(self, password_hash: str | None, password: str) -> bool:
        """A hash is slow on purpose, so a worker makes one at a time and keeps its other threads for phones."""
        if not self._hashing.acquire(timeout=0.5):
            raise TooManyAttempts(1)
        try:
            return check_password_hash(password_hash or _nobodys_hash(), password)
        finally:
            self._hashing.release()

    def _count_attempt(self, limits: dict[bytes, int]) -> None:
        """Counted before the password is tried, so that attempts made at once cannot pass the limit."""
        now, row = self.trial.clock(), login_attempts.c
        with self.trial.database.writing() as connection:
            connection.execute(login_attempts.delete().where(row.expires_at <= now))
        with self.trial.database.writing() as connection:
            insert = (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(login_attempts)
            count = insert.on_conflict_do_update(index_elements=[row.source], set_={"attempts": row.attempts + 1})
            for source, limit in limits.items():
                first = {"source": source, "attempts": 1, "expires_at": now + ATTEMPT_SECONDS}
                attempts, expires_at = connection.execute(count.returning(row.attempts, row.expires_at), first).one()
                if attempts > limit:
                    raise TooManyAttempts(expires_at - now)  # which rolls this attempt back

    def _digest(self, text: str) -> bytes:
        """Keyed by the admin token too, which the database does not hold, so a copy of it cannot test guesses."""
        key = self.trial.secret + self.admin_token.encode()
        return hmac.digest(key, f"staff/{text}".encode(errors="replace"), "sha256")


@cache
def _nobodys_hash() -> str:
    return generate_password_hash(secrets.token_hex())
