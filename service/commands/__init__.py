"""The commands that run a trial. Each module has a click command named `command`."""
