"""The `stepcue` command. It imports a subcommand only when that one is called, so that `--help` is instant."""

import gc
from importlib import import_module
from typing import Any

import click

from common.errors import StepcueError

# section -> command -> (the module that defines it, its line in the help)
SECTIONS = {
    "Running a trial": {
        "init": ("service.commands.init", "Write the built-in study file, to edit."),
        "serve": ("service.commands.serve", "Answer phones and learn every night."),
        "update": ("service.commands.update", "Run the nightly update once."),
        "status": ("service.commands.status", "Check the trial's health."),
        "audit": ("service.commands.audit", "Recompute every decision from the log."),
        "amend": ("service.commands.amend", "Change the study in mid-trial."),
        "backup": ("service.commands.backup", "Copy a live SQLite database."),
        "export": ("service.commands.export", "Write the trial table."),
    },
    "Planning a trial": {
        "sample-trial": ("offline.commands.sample_trial", "Generate a synthetic trial table."),
        "import-heartsteps": ("offline.commands.import_heartsteps", "Convert the public HeartSteps V1 files."),
        "fit": ("offline.commands.fit", "Fit the reward model, and a study file, to pilot data."),
        "simulate": ("offline.commands.simulate", "Replay a study file on a past trial."),
        "tune": ("offline.commands.tune", "Tune a study file by cross-validation."),
        "compare": ("offline.commands.compare", "Tune and test every variant of the sampler."),
        "rehearse": ("offline.commands.rehearse", "Play a trial table against a rehearsal server."),
    },
    "After a trial": {
        "effect": ("offline.commands.effect", "Did suggestions work?"),
        "evaluate": ("offline.commands.evaluate", "Did the bandit help?"),
        "personalization": ("offline.commands.personalization", "Did it personalize?"),
        "counterfactuals": ("offline.commands.counterfactuals", "What did each suggestion do for each person?"),
        "thin": ("offline.commands.thin", "Choose a few points that stand for many."),
    },
}
MODULES = {name: module for section in SECTIONS.values() for name, (module, _) in section.items()}


class Commands(click.Group):
    """Finds subcommands in `SECTIONS`, and shows a user's mistake as a message rather than a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(MODULES[cmd_name]).command if cmd_name in MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # Imports and batches of rows make many objects and few cycles. At the default of 700 the collector takes a
        # third of a large update's time.
        gc.set_threshold(100_000)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except (StepcueError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stepcue")
def main() -> None:
    """Decide when to send a suggestion in a mobile-health trial, learn every night, and analyse the result."""


if __name__ == "__main__":
    main()
