"""The one exception that users are meant to see."""


class StepcueError(ValueError):
    """Something a user gave is wrong. The message says what, where, and what would be right."""
