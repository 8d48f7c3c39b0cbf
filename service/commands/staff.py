"""`stepcue staff`"""

import sys
from datetime import UTC, datetime
from typing import Any, get_args

import click

from service.monitoring.accounts import Role, add_account, change_account, list_accounts, new_password
from service.trial.trial import open_trial
from stepcue.output import echo_json, json_option

ROLES = click.Choice(get_args(Role))
BLINDING = "Whether arms and learned effects are hidden from them."
name_argument = click.argument("name")
password_option = click.option(
    "--ask-password", is_flag=True, help="Read the password from the keyboard or a pipe, rather than make one up."
)


@click.group()
def command() -> None:
    """Manage the dashboard's accounts. A viewer can look; a coordinator can also enrol, pause and withdraw.

    A change holds at once, on every server.
    """


@command.command()
@name_argument
@click.option("--role", type=ROLES, default="viewer", help="What they may do.")
@click.option("--blinded/--unblinded", default=True, help=BLINDING)
@password_option
@json_option
def add(name: str, role: Role, blinded: bool, ask_password: bool, as_json: bool) -> None:
    """Make an account, and print its first password."""
    with open_trial() as trial:
        password = _password(ask_password)
        staff = add_account(trial, name, password, role, blinded)
    _confirm(staff, as_json, None if ask_password else password)


@command.command()
@name_argument
@click.option("--role", type=ROLES, help="What they may do.")
@click.option("--blinded/--unblinded", default=None, help=BLINDING)
@json_option
def change(name: str, as_json: bool, **given: Any) -> None:
    """Change an account's role or blinding."""
    if not (changes := {key: value for key, value in given.items() if value is not None}):
        raise click.UsageError("nothing to change; expected --role, --blinded or --unblinded")
    with open_trial() as trial:
        _confirm(change_account(trial, name, **changes), as_json)


@command.command("password")
@name_argument
@password_option
@json_option
def reset_password(name: str, ask_password: bool, as_json: bool) -> None:
    """Give an account a new password, which logs it out everywhere."""
    with open_trial() as trial:
        password = _password(ask_password)
        _confirm(change_account(trial, name, password), as_json, None if ask_password else password)


@command.command()
@name_argument
@json_option
def disable(name: str, as_json: bool) -> None:
    """Log an account out everywhere, and refuse its logins."""
    with open_trial() as trial:
        _confirm(change_account(trial, name, disabled=True), as_json)


@command.command()
@name_argument
@json_option
def enable(name: str, as_json: bool) -> None:
    """Let a disabled account log in again."""
    with open_trial() as trial:
        _confirm(change_account(trial, name, disabled=False), as_json)


@command.command("list")
@json_option
def show(as_json: bool) -> None:
    """List the accounts."""
    with open_trial() as trial:
        accounts = list_accounts(trial)
    if as_json:
        echo_json({"accounts": [_facts(account) | {"login_at": account.login_at} for account in accounts]})
        return
    for account in accounts:
        login = account.login_at and f"last login {datetime.fromtimestamp(account.login_at, UTC):%Y-%m-%d %H:%M} UTC"
        click.echo(f"{_described(account)}; {login or 'never logged in'}")
    if not accounts:
        click.echo("There are no accounts. Make one with: stepcue staff add NAME --role coordinator")


def _password(ask: bool) -> str:
    if not ask:
        return new_password()
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline()


def _facts(account: Any) -> dict[str, Any]:
    return {name: getattr(account, name, False) for name in ("name", "role", "blinded", "disabled")}


def _described(account: Any) -> str:
    name, role, blinded, disabled = _facts(account).values()
    return f"{name}: {role}, {'blinded' if blinded else 'unblinded'}{', disabled' * disabled}"


def _confirm(account: Any, as_json: bool, password: str | None = None) -> None:
    if as_json:
        echo_json(_facts(account) | ({"password": password} if password else {}))
        return
    click.echo(_described(account))
    if password:
        click.echo(f"Password: {password}\nIt is shown only now. They can change it once they have logged in.")
