"""The app in this process, with a clock that tests set, and short ways to call it."""

from datetime import UTC, date, datetime, timedelta

import pandas as pd
from sqlalchemy import text

from service.api.app import create_app
from service.trial.export import export
from tests.service.servers import ADMIN_TOKEN

START = date(2031, 3, 3)


def on(day):
    """The date `day` days after `START`."""
    return START + timedelta(days=int(day))


def home(id, component=None):
    return f"/v1/participants/{id}" + (f"/components/{component}" if component else "")


class Driver:
    def __init__(self, trial, folder, **options):
        self.trial, self.folder = trial, folder
        self.app = create_app(trial, ADMIN_TOKEN, **options)
        self.client = self.app.test_client()
        self.set_clock(0)

    def set_clock(self, day, hour=12):
        """To an hour, in UTC, of the date `on(day)`."""
        now = datetime.combine(on(day), datetime.min.time(), UTC).timestamp() + 3600 * hour
        self.trial.clock = lambda: now

    def call(self, method, path, body=None, token=ADMIN_TOKEN, status=range(200, 300), **options):
        """The reply's JSON. Its status must be `status`, or by default a success."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options = options if body is None else options | {"json": body}
        self.reply = self.client.open(path, method=method, headers=headers, **options)
        assert self.reply.status_code in ([status] if isinstance(status, int) else status), self.reply.text
        return self.reply.get_json(silent=True)

    def enrol(self, id="ann", timezone="UTC", start=0, end=None, arm=None, stratum=None, **options):
        """Returns the token."""
        body = {"timezone": timezone, "start_date": str(on(start)), "end_date": None if end is None else str(on(end))}
        body |= {name: value for name, value in {"arm": arm, "stratum": stratum}.items() if value}
        return self.call("PUT", f"/v1/participants/{id}", body, **options).get("token")

    def put(self, id, day, slot, what, body, component=None, method="PUT", **options):
        return self.call(method, f"{home(id, component)}/decisions/{on(day)}/{slot}{what}", body, **options)

    def decide(self, id="ann", day=0, slot=1, available=True, context=None, **options):
        return self.put(id, day, slot, "", {"available": available, "context": context or {}}, **options)

    def outcome(self, id="ann", day=0, slot=1, value=100, **options):
        return self.put(id, day, slot, "/outcome", {"value": value}, **options)

    def retract(self, id="ann", day=0, slot=1, **options):
        return self.put(id, day, slot, "/outcome", None, method="DELETE", **options)

    def fall_back(self, id="ann", day=0, slot=1, available=True, context=None, component=None, **options):
        """Follow the schedule at one point, and report it."""
        schedule = self.call("GET", f"{home(id, component)}/fallback?start={on(day)}&days=1")
        entry = schedule["decisions"][slot - 1]
        body = {"available": available, "context": context or {}, "study_version": schedule["study_version"]}
        body |= {"action": entry["action"] if available else 0, "capped": entry["reason"] == "capped"}
        return self.put(id, day, slot, "/fallback", body, component, **options)

    def update(self, through=None, **options):
        return self.call("POST", "/v1/updates", {"through": None if through is None else str(on(through))}, **options)

    def play(self, people, outcomes=True, updates=True):
        """Send rows such as `plain.random_rows` makes, given by participant, with an update after each day."""
        inputs = self.trial.current().study.inputs
        for day, rows in pd.concat(people, names=["participant"]).reset_index(level=0).groupby("day"):
            for row in rows.to_dict("records"):
                context = {name: row[name] for name in inputs if not pd.isna(row.get(name))}
                self.decide(row["participant"], day, row["slot"], bool(row["available"]), context)
                if outcomes and not pd.isna(row["outcome"]):
                    self.outcome(row["participant"], day, row["slot"], row["outcome"])
            if updates:
                self.update(day)

    def export(self):
        export(self.trial, self.folder / "export.parquet")
        return pd.read_parquet(self.folder / "export.parquet")

    def sql(self, statement, **values):
        """Look at the database, or tamper with it, behind the service's back."""
        with self.trial.database.writing() as connection:
            result = connection.execute(text(statement), values)
            return [tuple(row) for row in result] if result.returns_rows else result.rowcount


class RemoteDriver(Driver):
    """The same calls, to a running `Server`."""

    def __init__(self, server):
        self.client = server.client

    def call(self, method, path, body=None):
        reply = self.client.request(method, path, json=body).raise_for_status()
        return reply.json() if reply.content else None
