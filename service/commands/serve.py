"""`stepcue serve`"""

import os
import shlex
import time

import click

from policy import Study, load_study
from policy.precompile import precompile
from service.server import listen, serve
from service.settings import Settings, read_settings
from service.trial.calendar import local_time
from service.trial.trial import Trial, start_trial
from stepcue.options import EXISTING_FILE
from stepcue.progress import progress

WELCOME = """\
Stepcue is serving {study} at {url}, from {database}.
{enrolled}
{learning}
The API is described at {url}/docs, and staff can watch the trial at {url}/dashboard.

To enrol a participant and ask for a decision:

  TOKEN={token}
  curl -X PUT {url}/v1/participants/demo -H "Authorization: Bearer $TOKEN" \\
    -d '{{"timezone": "UTC", "start_date": "{today}"}}'
  curl -X PUT {url}/v1/participants/demo/decisions/{today}/1 -H "Authorization: Bearer $TOKEN" \\
    -d '{{"available": true, "context": {{}}}}'
"""
NEW = """\
This is a NEW trial: nobody is enrolled. If you meant one that is under way, stop this, and start it again in that
trial's folder or with its STEPCUE_DATABASE_URL."""


@click.command()
@click.option(
    "--study",
    type=EXISTING_FILE,
    callback=lambda ctx, param, path: path and load_study(path),
    help="The study file.  [default: the one in the database, or for a new one the built-in HeartSteps study]",
)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    envvar="PORT",
    show_envvar=True,
    help="The port to listen on; 0 takes a free one.",
)
@click.option(
    "--keep-alive",
    type=click.IntRange(0, 86_400),
    default=75,
    envvar="STEPCUE_KEEP_ALIVE",
    show_envvar=True,
    metavar="SECONDS",
    help="How long an idle connection stays open. Make it longer than your proxy's, so that the proxy closes first.",
)
@click.option("--workers", type=click.IntRange(1, 256), default=min(os.cpu_count() or 1, 4), help="Worker processes.")
@click.option("--no-updates", is_flag=True, help="Leave the nightly update to `stepcue update`.")
@click.option("--rehearsal", is_flag=True, help="Accept any date. The database can never hold a real trial.")
def command(
    study: Study | None, host: str, port: int, keep_alive: int, workers: int, no_updates: bool, rehearsal: bool
) -> None:
    """Answer phones, and learn from their outcomes every night.

    The database is STEPCUE_DATABASE_URL, by default SQLite in ./stepcue-data/. The admin token is STEPCUE_ADMIN_TOKEN,
    by default generated and kept in that folder.
    """
    settings = read_settings()
    settings.check_database_is_meant()
    if settings.admin_token:
        settings.provide_admin_token()  # a bad one is refused before any database is made
    with listen(host, port) as listener, start_trial(settings.database_url, study, rehearsal) as trial:
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{address}]' if ':' in address else address}:{listener.getsockname()[1]}"
        welcome = _welcome(trial, settings, url, no_updates)
        with progress("Compiling the sampler"):  # once, and not in a worker that phones are waiting for
            precompile(trial.current().study)
        serve(
            trial,
            listener,
            settings,
            workers=workers,
            keep_alive=keep_alive,
            updates=not no_updates,
            ready=lambda: click.echo(welcome),
        )


def _welcome(trial: Trial, settings: Settings, url: str, no_updates: bool) -> str:
    return WELCOME.format(
        study=f"{'a rehearsal of ' if trial.rehearsal else ''}the study {trial.current().study.name!r}",
        url=url,
        database=trial.database,
        enrolled=NEW if trial.is_new() else "The trial is under way.",
        learning="It learns only when you run `stepcue update`."
        if no_updates
        else "It learns each participant's day at 03:00 in their time zone.",
        token="$STEPCUE_ADMIN_TOKEN"
        if settings.admin_token
        else f"$(cat {shlex.quote(str(settings.admin_token_file.resolve()))})",
        today=local_time("UTC", time.time()).date(),
    )
