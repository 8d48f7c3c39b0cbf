"""Who is at the browser. The cookie holds a session's token and the forms' secret; the session is in the database."""

import hmac
import secrets
from typing import Any

from flask import Flask, abort, current_app, g, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from itsdangerous import BadData, URLSafeSerializer

from service.monitoring.accounts import RESERVED, Staff, change_account
from service.monitoring.dashboard.forms import NewPassword, is_submitted
from service.monitoring.sessions import Sessions, TooManyAttempts, WrongPassword, login_name
from service.settings import read_settings

COOKIE, BROWSER_COOKIE = "stepcue_dashboard", "stepcue_browser"
BROWSER_SECONDS = 365 * 86400


class _Cookie(SecureCookieSessionInterface):
    def get_cookie_path(self, app: Flask) -> str:
        return url_for("dashboard.overview")

    def get_cookie_secure(self, app: Flask) -> bool:
        """Each proxy on the way may add to the header. The first tells what the browser used."""
        return (
            request.is_secure or request.headers.get("X-Forwarded-Proto", "").split(",")[0].strip().lower() == "https"
        )


def set_up(app: Any) -> None:
    service, shared = app.extensions["stepcue"], read_settings().dashboard_password
    app.extensions["sessions"] = Sessions(
        service.trial, service.admin_token, shared.get_secret_value() if shared else ""
    )
    app.secret_key = hmac.digest(service.trial.secret, b"dashboard", "sha256")
    app.session_interface = _Cookie()
    app.config.update(SESSION_COOKIE_NAME=COOKIE, SESSION_COOKIE_SAMESITE="Lax", WTF_CSRF_TIME_LIMIT=None)


def current_staff() -> Staff:
    staff: Staff = g.staff
    return staff


def require_login() -> ResponseReturnValue | None:
    """Any page asks for the password in its own place, so a link still leads there after the login."""
    if request.endpoint == "dashboard.static":
        return None
    if request.method == "POST":
        # Logging in and out carry no form secret, so that scripts can. A browser says where its request comes from.
        if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            abort(403, "That form came from another site, so nothing was done.")
        if "password" in request.form:
            return _log_in(request.form.get("username", ""), request.form["password"])
    g.staff = _sessions().staff(session["token"]) if "token" in session else None
    if g.staff or request.endpoint == "dashboard.log_out":
        return None
    if request.method == "POST":
        return render_template("login.html", error="You were logged out, so nothing was changed."), 403
    return render_template("login.html")


def log_out() -> ResponseReturnValue:
    if request.method == "POST":
        _end_session()
    return redirect(url_for(".overview"), 303)


def account() -> ResponseReturnValue:
    """Someone with a named account changes their own password, which ends their other sessions."""
    staff, form = current_staff(), NewPassword()
    if staff.name not in RESERVED and is_submitted(form):
        try:
            _start_session(staff.name, form.current.data)
            change_account(_sessions().trial, staff.name, form.new.data)
            _start_session(staff.name, form.new.data)
            return redirect(url_for(".account", done=1), 303)
        except WrongPassword:
            form.current.errors.append("That is not your password.")
        except TooManyAttempts as error:
            form.current.errors.append(str(error))
    page = render_template("account.html", form=None if staff.name in RESERVED else form)
    return page, 422 if request.method == "POST" else 200


def _log_in(name: str, password: str) -> ResponseReturnValue:
    try:
        _start_session(name, password)
    except WrongPassword as error:
        return render_template("login.html", error=error, name=name), 403
    except TooManyAttempts as error:
        return render_template("login.html", error=error, name=name), 429, {"Retry-After": str(error.seconds)}
    response = redirect(request.script_root + request.full_path.removesuffix("?"), 303)
    cookie, app = current_app.session_interface, current_app
    known = _browsers().dumps([login_name(name), _known_browser(name) or secrets.token_hex(16)])
    place: dict[str, Any] = {"path": cookie.get_cookie_path(app), "secure": cookie.get_cookie_secure(app)}
    response.set_cookie(BROWSER_COOKIE, known, BROWSER_SECONDS, httponly=True, samesite="Lax", **place)
    return response


def _start_session(name: str, password: str) -> None:
    """The last address in `X-Forwarded-For` is the one that the nearest proxy saw."""
    token = _sessions().log_in(name, password, (request.access_route or [""])[-1], _known_browser(name))
    _end_session()
    session["token"] = token


def _end_session() -> None:
    if "token" in session:
        _sessions().log_out(session["token"])
    session.clear()


def _known_browser(name: str) -> str | None:
    """What identifies this browser, if this name was the last to log in with it."""
    try:
        last_name, browser = _browsers().loads(request.cookies.get(BROWSER_COOKIE, ""))
    except BadData:
        return None
    return str(browser) if last_name == login_name(name) else None


def _browsers() -> URLSafeSerializer:
    return URLSafeSerializer(current_app.secret_key or "", salt="browser")


def _sessions() -> Sessions:
    sessions: Sessions = current_app.extensions["sessions"]
    return sessions
