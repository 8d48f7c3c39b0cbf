"""Named tokens, for a study's own programs. Each may do only what its scopes allow, and can be revoked."""

import re
import secrets
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from sqlalchemy import bindparam, exc, select

from service.storage.token_schema import named_tokens
from service.trial.participants import hash_token
from service.trial.trial import Trial
from stepcue.errors import StepcueError

Scope = Literal["enrol", "decide", "outcomes", "metrics"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
PREFIX = "stepcue_"  # tells it from a participant's token, and lets a scanner of leaked secrets know it
RESERVED = ("admin", "phone", "staff")  # the log of events has these names for other callers
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
_COLUMNS = named_tokens.c["name", "scopes", "created_at", "revoked_at"]
_BY_HASH = select(*_COLUMNS).where(named_tokens.c.token_hash == bindparam("token_hash"))


class NamedToken(NamedTuple):
    name: str
    scopes: list[str]
    created_at: float
    revoked_at: float | None


def add_token(trial: Trial, name: str, scopes: Iterable[Scope]) -> tuple[NamedToken, str]:
    """Also gives the token itself, of which only a hash is kept. A revoked token's name can be used again."""
    name, wanted = name.strip().lower(), set(scopes)
    if not _NAME.fullmatch(name) or name in RESERVED:
        raise StepcueError(
            f"{name!r} cannot name a token; expected up to 64 letters, digits, dots, dashes and underscores, "
            f"and none of {', '.join(RESERVED)}"
        )
    if not wanted or not wanted <= set(SCOPES):
        raise StepcueError(f"expected one or more of the scopes {', '.join(SCOPES)}")
    named = NamedToken(name, [scope for scope in SCOPES if scope in wanted], trial.clock(), None)
    token = PREFIX + secrets.token_hex(24)
    row = named._asdict() | {"scopes": ",".join(named.scopes), "token_hash": hash_token(token)}
    try:
        with trial.database.writing() as connection:
            revoked = named_tokens.c.revoked_at.is_not(None)
            connection.execute(named_tokens.delete().where(named_tokens.c.name == name, revoked))
            connection.execute(named_tokens.insert(), row)
    except exc.IntegrityError:
        raise StepcueError(f"there is a token named {name} already; choose another name, or revoke it first") from None
    return named, token


def revoke_token(trial: Trial, name: str) -> NamedToken:
    """It stops working at once, on every server. Doing it twice is harmless."""
    name = name.strip().lower()
    with trial.database.writing() as connection:
        in_force = named_tokens.update().where(named_tokens.c.name == name, named_tokens.c.revoked_at.is_(None))
        connection.execute(in_force.values(revoked_at=trial.clock()))
    known = {token.name: token for token in list_tokens(trial)}
    if name not in known:  # it is not quoted, since it may be the token itself
        raise StepcueError(f"no token has that name; the names are: {', '.join(known) or 'none yet'}")
    return known[name]


def list_tokens(trial: Trial) -> list[NamedToken]:
    with trial.database.reading() as connection:
        return [_named(*row) for row in connection.execute(select(*_COLUMNS).order_by(named_tokens.c.name))]


def find_token(trial: Trial, token: str) -> NamedToken | None:
    rows = token.startswith(PREFIX) and trial.database.fetch(_BY_HASH, {"token_hash": hash_token(token)})
    return _named(*rows[0]) if rows else None


def _named(name: str, scopes: str, created_at: float, revoked_at: float | None) -> NamedToken:
    return NamedToken(name, scopes.split(","), created_at, revoked_at)
