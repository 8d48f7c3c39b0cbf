"""Who may see the dashboard. A login is a signed cookie, so every worker and replica honours it."""

import hashlib
import hmac
from dataclasses import dataclass, field

from flask import Request
from itsdangerous import TimestampSigner
from werkzeug import Response

from service.api.access import RateLimit, Service

COOKIE = "stepcue_dashboard"
LOGIN_SECONDS = 12 * 3600
ATTEMPTS_A_MINUTE = 20


@dataclass
class Logins:
    """The admin token logs in, and so does the staff's password if there is one. Changing either logs everyone out."""

    service: Service
    staff_password: str
    attempts: RateLimit = field(default_factory=lambda: RateLimit(ATTEMPTS_A_MINUTE))

    def accepts(self, password: str) -> bool:
        given = password.strip()
        is_staff = hmac.compare_digest(given.encode(errors="replace"), self.staff_password.strip().encode())
        return bool(given) and (is_staff or self.service.is_admin(given))

    def is_logged_in(self, request: Request) -> bool:
        return self._signer.validate(request.cookies.get(COOKIE, ""), max_age=LOGIN_SECONDS)

    def log_in(self, request: Request, response: Response, path: str) -> None:
        secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
        value = self._signer.sign("staff").decode()
        response.set_cookie(COOKIE, value, LOGIN_SECONDS, path=path, secure=secure, httponly=True, samesite="Lax")

    @property
    def _signer(self) -> TimestampSigner:
        passwords = f"dashboard\n{self.service.admin_token}\n{self.staff_password}".encode()
        key = hmac.digest(self.service.trial.secret, passwords, "sha256")
        return TimestampSigner(key, digest_method=hashlib.sha256)
