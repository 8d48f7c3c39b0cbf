"""Serves a rehearsal of each study file in the folder under /NAME, since one gunicorn starts far sooner than nine."""

import os
import random
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from gunicorn.app.base import BaseApplication
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from policy import load_study
from service.api.app import create_app
from service.trial.trial import start_trial


class Studies(BaseApplication):
    def load_config(self):
        for key, value in {"bind": f"127.0.0.1:{sys.argv[sys.argv.index('--port') + 1]}", "threads": 4}.items():
            self.cfg.set(key, value)

    def load(self):
        self.open, apps = ExitStack(), {}
        for path in Path().glob("*.toml"):
            trial = self.open.enter_context(start_trial(f"sqlite:///{path.stem}.db", load_study(path), rehearsal=True))
            apps[f"/{path.stem}"] = create_app(trial, os.environ["STEPCUE_ADMIN_TOKEN"])
        return DispatcherMiddleware(next(iter(apps.values())), apps)


if __name__ == "__main__":
    # Trials this small can be drawn so that an analysis rightly refuses them, so they are drawn the same every time.
    with patch("service.trial.trial.secrets", SimpleNamespace(token_bytes=random.Random(0).randbytes)):
        Studies().run()
