"""The commands that run a trial. Each module has a click command named `command`."""

# section -> command -> its line in the help. Each command is the module of its name.
SECTIONS = {
    "Running a trial": {
        "init": "Write the built-in study file, to edit.",
        "serve": "Answer phones and learn every night.",
        "update": "Run the nightly update once.",
        "status": "Check the trial's health.",
        "staff": "Manage the dashboard's accounts.",
        "audit": "Recompute every decision from the log.",
        "amend": "Change the study in mid-trial.",
        "token": "Manage the tokens of a study's own backend.",
        "backup": "Copy a live SQLite database.",
        "export": "Write the trial table.",
    },
}
