"""The floor: a bare Flask route that does one durable INSERT, under the service's gunicorn settings but with
gunicorn's own threaded worker.

It checks nothing, reads nothing and logs nothing. It calls the driver itself, on a connection that each thread keeps,
and its statement commits by itself in one round trip.
"""

import os
import sqlite3
import threading
from typing import Any

import click
import psycopg
from flask import Flask, request

from service.server import Gunicorn, listen
from service.storage.connect import sqlite_file

TABLE = "CREATE TABLE IF NOT EXISTS floor (id TEXT, date TEXT, slot INTEGER, body TEXT, PRIMARY KEY (id, date, slot))"


def create_app(url: str) -> Flask:
    app, local, path = Flask(__name__), threading.local(), sqlite_file(url)
    insert = "INSERT INTO floor VALUES (?, ?, ?, ?)".replace("?", "?" if path else "%s")

    def connect() -> Any:
        if not path:
            return psycopg.connect(url, autocommit=True)
        connection = sqlite3.connect(path, isolation_level=None)
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    @app.put("/v1/participants/<id>/decisions/<date>/<int:slot>")
    def store(id: str, date: str, slot: int) -> Any:
        if not hasattr(local, "cursor"):
            local.cursor = connect().cursor()
        local.cursor.execute(insert, (id, date, slot, request.get_data(as_text=True)))
        return {"action": 0}, 201

    app.add_url_rule("/readyz", "ready", lambda: "ok")
    (connection := connect()).execute(TABLE)
    connection.close()
    return app


@click.command()
@click.option("--port", type=int)
@click.option("--workers", type=int)
def main(port: int, workers: int) -> None:
    app = create_app(os.environ["STEPCUE_DATABASE_URL"])
    Gunicorn(app, listen("127.0.0.1", port), workers, worker_class="gthread", keepalive=75).run()


if __name__ == "__main__":
    main()
