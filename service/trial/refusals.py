"""Why a request cannot be met. The API turns each into a problem document."""

from stepcue.errors import StepcueError


class Refusal(StepcueError):
    """`field` is the one at fault, if one is."""

    status = 400

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.faults = [{"field": field, "detail": message}] if field else []


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class Gone(Refusal):
    status = 410


class Invalid(Refusal):
    status = 422
