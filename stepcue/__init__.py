"""The `stepcue` command, and the plumbing that the service and the analyses share: errors, files, progress."""

from stepcue.errors import StepcueError

__all__ = ["StepcueError"]
