"""What an operator sets in the environment."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from service.storage.connect import sqlite_file
from stepcue.errors import StepcueError
from stepcue.files import ADMIN_TOKEN_FILE, read_text

DATA_FOLDER = Path("stepcue-data")
SHORTEST_TOKEN = 16
ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?")
# Variables that an operator may have set in the belief that they name the database.
MISTAKEN_NAMES = re.compile(r"DATABASE_URL|POSTGRES(QL)?_URL|STEPCUE_(DATABASE|DB|POSTGRES)(_UR[IL])?")


class Settings(BaseSettings):
    """Each is read from `STEPCUE_<NAME>`."""

    model_config = SettingsConfigDict(env_prefix="STEPCUE_", env_ignore_empty=True)

    database_url: str = f"sqlite:///{DATA_FOLDER}/stepcue.db"
    admin_token: SecretStr | None = None
    dashboard_password: SecretStr | None = Field(None, min_length=12, description="A login that can only look")
    rate_limit: int = Field(600, ge=1, description="Requests a minute that a worker takes with one participant's token")
    cors_origins: Annotated[tuple[str, ...], NoDecode] = Field((), description="Whose web pages may call the API")
    alert_url: SecretStr | None = Field(None, description="A webhook that is told when the trial's health changes")

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _as_browsers_send_them(cls, given: str | tuple[str, ...]) -> list[str]:
        origins = given.replace(",", " ").split() if isinstance(given, str) else given
        for origin in origins:
            if not ORIGIN.fullmatch(origin.lower().rstrip("/")):
                raise ValueError(f"{origin} is not an origin; expected a list such as https://app.example.org")
        return [re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", origin.lower().rstrip("/")) for origin in origins]

    @field_validator("alert_url")
    @classmethod
    def _web_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not ((parts := urlsplit(url.get_secret_value())).scheme in ("http", "https") and parts.hostname):
            raise ValueError("expected an address that starts with https:// or http://")
        return url

    def check_database_is_meant(self) -> None:
        """Refuse to start a trial in the default database while the operator seems to have named another."""
        if "database_url" in self.model_fields_set or (DATA_FOLDER / "stepcue.db").exists():
            return
        hints = [f"{name} is set" for name, value in os.environ.items() if value and MISTAKEN_NAMES.fullmatch(name)]
        if (unread := Path(".env")).is_file() and re.search(rb"(?m)^[^#\n]*DATABASE_URL *=", unread.read_bytes()):
            hints.append("the file .env names a database")
        if hints:
            raise StepcueError(
                f"{hints[0]}, but Stepcue reads only the variable STEPCUE_DATABASE_URL. Set that to your database, "
                f"or to {self.database_url} for a new trial in this folder"
            )

    @property
    def admin_token_file(self) -> Path:
        """Where a generated admin token is kept: beside a SQLite database, or else in the data folder."""
        database = sqlite_file(self.database_url)
        return (database.parent if database else DATA_FOLDER) / ADMIN_TOKEN_FILE

    def provide_admin_token(self) -> str:
        """The token that was set, or else the one on file, which the first call generates."""
        if self.admin_token:
            source, token = "STEPCUE_ADMIN_TOKEN", self.admin_token.get_secret_value().strip()
        else:
            if not (path := self.admin_token_file).exists():
                _generate_token(path)
            source, token = str(path), read_text(path).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise StepcueError(f"{source} cannot be sent in an HTTP header; expected one line of ASCII text")
        if len(token) < SHORTEST_TOKEN:
            raise StepcueError(
                f"{source} is short enough to guess; expected at least {SHORTEST_TOKEN} characters, "
                "such as `openssl rand -hex 32` prints"
            )
        return token


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        name, cause = str(problem["loc"][0]).upper(), problem["msg"].removeprefix("Value error, ")
        raise StepcueError(f"STEPCUE_{name}: {cause}") from None


def _generate_token(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as draft:  # mode 0600
        print(secrets.token_hex(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # of two servers that start together, the first one's token stands
            path.hardlink_to(draft.name)
