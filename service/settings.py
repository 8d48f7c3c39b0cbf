"""What an operator sets in the environment."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.storage.connect import sqlite_file
from stepcue.errors import StepcueError
from stepcue.files import ADMIN_TOKEN_FILE

DATA_FOLDER = Path("stepcue-data")


class Settings(BaseSettings):
    """Each is read from `STEPCUE_<NAME>`."""

    model_config = SettingsConfigDict(env_prefix="STEPCUE_", env_ignore_empty=True)

    database_url: str = f"sqlite:///{DATA_FOLDER}/stepcue.db"
    admin_token: SecretStr | None = None
    dashboard_password: SecretStr | None = Field(None, min_length=12, description="A login that can only look")
    rate_limit: int = Field(600, ge=1, description="Requests a minute that a worker takes with one participant's token")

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
            source, token = str(path), path.read_text(encoding="utf-8-sig").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise StepcueError(f"{source} cannot be sent in an HTTP header; expected one line of ASCII text")
        return token


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        raise StepcueError(f"STEPCUE_{str(problem['loc'][0]).upper()}: {problem['msg']}") from None


def _generate_token(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as draft:  # mode 0600
        print(secrets.token_hex(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # of two servers that start together, the first one's token stands
            path.hardlink_to(draft.name)
