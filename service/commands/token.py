"""`stepcue token`"""

from datetime import UTC, datetime
from typing import Any

import click

from service.trial.tokens import SCOPES, NamedToken, add_token, list_tokens, revoke_token
from service.trial.trial import open_trial
from stepcue.options import comma_separated
from stepcue.output import echo_json, json_option


@click.group()
def command() -> None:
    """Manage the tokens of a study's own programs, such as a backend that asks for decisions.

    Each may do only what its scopes allow, and none can pause, withdraw or erase anybody. A change holds at once, on
    every server.
    """


@command.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    required=True,
    callback=comma_separated,
    metavar="SCOPES",
    help=f"What it may do, with commas: {', '.join(SCOPES)}.",
)
@json_option
def add(name: str, scopes: Any, as_json: bool) -> None:
    """Make a token and print it. It cannot be shown again."""
    with open_trial() as trial:
        named, token = add_token(trial, name, scopes or ())
    if as_json:
        echo_json(named._asdict() | {"token": token})
    else:
        click.echo(f"{_described(named)}. Its token is shown only now:", err=True)
        click.echo(token)


@command.command()
@click.argument("name")
@json_option
def revoke(name: str, as_json: bool) -> None:
    """Stop a token from working. The participants that it enrolled keep their own tokens."""
    with open_trial() as trial:
        named = revoke_token(trial, name)
    if as_json:
        echo_json(named._asdict())
    else:
        click.echo(_described(named))


@command.command("list")
@json_option
def show(as_json: bool) -> None:
    """List the tokens' names and scopes."""
    with open_trial() as trial:
        tokens = list_tokens(trial)
    if as_json:
        echo_json({"tokens": [named._asdict() for named in tokens]})
    else:
        none = "There are no named tokens. Make one with: stepcue token add NAME --scope decide,outcomes"
        click.echo("\n".join(map(_described, tokens)) or none)


def _described(named: NamedToken) -> str:
    event, when = ("revoked", named.revoked_at) if named.revoked_at else ("made", named.created_at)
    return f"{named.name}: {', '.join(named.scopes)}; {event} {datetime.fromtimestamp(when, UTC):%Y-%m-%d %H:%M} UTC"
