"""The staff's named accounts."""

import re
import secrets
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import Row, exc, select
from werkzeug.security import generate_password_hash

from service.storage.staff_schema import accounts, sessions
from service.trial.trial import Trial
from stepcue.errors import StepcueError

Role = Literal["viewer", "coordinator"]
MIN_PASSWORD, MAX_PASSWORD = 12, 200
_NAME = re.compile(r"\w[\w.@+-]{0,63}")


class Staff(NamedTuple):
    """Somebody who may log in. A coordinator can make changes. Someone blinded sees no arms and no learned effects."""

    name: str
    role: Role
    blinded: bool


# The two logins that the settings give. The admin token can already do and export everything through the API.
ADMIN = Staff("admin", "coordinator", blinded=False)
SHARED = Staff("staff", "viewer", blinded=True)
RESERVED = (ADMIN.name, SHARED.name, "phone", "stepcue")  # password managers keep the shared password under the last


def plain_name(typed: str) -> str:
    """A name as it is stored. Phones capitalize the first letter and add a space at the end."""
    return typed.strip().casefold()


def new_password() -> str:
    """Eighty random bits, in characters that cannot be misread over the phone."""
    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(4)) for _ in range(4))


def add_account(trial: Trial, name: str, password: str, role: Role = "viewer", blinded: bool = True) -> Staff:
    name = plain_name(name)
    if not _NAME.fullmatch(name):
        raise StepcueError(f"the name is {name!r}; expected up to 64 letters, digits and . _ @ + -, with no space")
    if name in RESERVED:
        raise StepcueError(f"the name {name} is reserved; choose a person's own")
    row = {"name": name, "password_hash": _hashed(password), "role": role, "blinded": blinded, "disabled": False}
    try:
        with trial.database.writing() as connection:
            connection.execute(accounts.insert(), row | {"created_at": trial.clock()})
    except exc.IntegrityError:
        raise StepcueError(f"there is already an account {name}; see `stepcue staff list`") from None
    return Staff(name, role, blinded)


def change_account(trial: Trial, name: str, password: str | None = None, **changes: Any) -> Row[Any]:
    """Set any of `password`, `role`, `blinded` and `disabled`. Each holds from the account's next request."""
    name = plain_name(name)
    if password is not None:
        changes["password_hash"] = _hashed(password)
    with trial.database.writing() as connection:
        change = accounts.update().where(accounts.c.name == name).values(changes).returning(accounts)
        if not _NAME.fullmatch(name) or (account := connection.execute(change).first()) is None:
            raise StepcueError(f"there is no account {name}; see `stepcue staff list`")
        if account.disabled:  # or enabling it again would bring its sessions back
            connection.execute(sessions.delete().where(sessions.c.account == name))
    return account


def find_account(trial: Trial, name: str) -> Row[Any] | None:
    """The account of this name, unless it is disabled."""
    if not _NAME.fullmatch(name):
        return None
    with trial.database.reading() as connection:
        return connection.execute(select(accounts).where(accounts.c.name == name, ~accounts.c.disabled)).first()


def list_accounts(trial: Trial) -> Sequence[Row[Any]]:
    with trial.database.reading() as connection:
        return connection.execute(select(accounts).order_by(accounts.c.name)).all()


def _hashed(password: str) -> str:
    if not MIN_PASSWORD <= len(password := password.strip()) <= MAX_PASSWORD:
        raise StepcueError(f"the password has {len(password)} characters; expected {MIN_PASSWORD} to {MAX_PASSWORD}")
    return generate_password_hash(password)
