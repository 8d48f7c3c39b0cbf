"""Every command, public function and route, on a trial of 37 participants for 42 days and on one 100 times as large."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from statistics import median
from typing import Any

import numpy as np

import offline
from benchmarks.measuring import best_seconds, command_cost, expect, show
from benchmarks.service.cohort import START, build_cohort, on
from offline.tables.writing import write_frame
from policy import load_study, revise_study, write_study
from policy.study_file import SHIPPED, shipped_study
from tests.service.servers import ADMIN_TOKEN, Server

SIZES = (37, 3700)
DAYS = 42
REQUESTS = 15
SHORT_SEARCH = {"values": 8, "cycles": 1}
ANALYSES = [
    "--help",
    "init --force",
    "explain study.toml",
    "power --days 42 --slots 5 --probability 0.6 --effect 0.05",
    "sample-trial out.csv --participants {size}",
    "check trial.csv",
    "fit trial.csv",
    "power --study study.toml --pilot trial.csv --participants 40 --trials 200",
    "simulate trial.csv",
    "simulate trial.csv --cohort 91",
    "simulate trial.csv --stress",
    "simulate trial.csv --report out.html",
    "tune trial.csv --write-study out.toml --values 8 --cycles 1",
    "compare trial.csv --values 8 --cycles 1",
    "effect trial.csv --study study.toml",
    "effect trial.csv --study study.toml --lag 1,2,5",
    "evaluate trial.csv",
    "personalization trial.csv",
    "counterfactuals trial.csv --study study.toml --out out.parquet",
    "thin points.csv --out out.csv",
]
# The copies in a timing cohort have not drawn their own actions, so `audit` finds fault, but does all its work.
OPERATIONS = [
    "update",
    "status",
    "status --report out.html --participants people.csv --changes changes.csv",
    "staff add ann",
    "token add backend --scope decide",
    "export out.csv",
    "backup copy.db",
    "audit",
    "amend --study amended.toml",
]
FINDS_FAULT = ("status", "audit")
FOR_EACH_STUDY = [
    "sample-trial trial.csv --study study.toml --participants {size}",
    "simulate trial.csv --study study.toml --component {component}",
    "effect trial.csv --study study.toml --component {component}",
    "update",
    "audit",
    "export out.csv",
]
POINT = "/v1/participants/{id}/decisions/{date}/1"
CONTEXT = {"location": "home", "steps_prev_30min": 120, "steps_yesterday": 6500, "temperature": 12.5}
BATCH = [{"date": str(on(day)), "slot": slot} for day in range(20) for slot in range(1, 6)]
ASKED = [{"date": str(on(DAYS + 1)), "slot": slot, "available": True, "context": CONTEXT} for slot in range(1, 6)]
PAGES = ("", "/participants", "/participants/p20", f"/participants/p20/decisions/{on(3)}/1", "/report")
ROUTES = [
    ("PUT", "/v1/participants/new{id}", {"timezone": "Europe/Paris", "start_date": str(START)}),
    ("PUT", POINT, {"available": True, "context": CONTEXT}),
    ("PUT", f"{POINT}/outcome", {"value": 250}),
    ("PUT", f"{POINT}/delivery", {"delivered": True}),  # 409 where nothing was sent
    ("GET", "/v1/participants/{id}/fallback?start={date}", None),
    ("PUT", f"{POINT}/fallback", {"available": False, "context": {}, "action": 0, "study_version": 2}),
    ("POST", "/v1/outcomes", lambda id: {"outcomes": [{"participant": id, "value": 5} | point for point in BATCH]}),
    ("POST", "/v1/decisions", lambda id: {"decisions": [{"participant": id} | point for point in ASKED]}),
    ("POST", "/v1/updates", {}),
    ("GET", "/v1/participants/{id}", None),
    ("PATCH", "/v1/participants/{id}", {"end_date": "2099-01-01"}),
    ("POST", "/v1/participants/{id}/notes", {"text": "Rang about the tracker."}),
    *(("POST", f"/v1/participants/{{id}}/{event}", {}) for event in ("pause", "resume", "token", "withdraw")),
    ("PUT", "/v1/participants/new{id}/timezone", {"timezone": "Asia/Tokyo"}),
    ("DELETE", "/v1/participants/{id}", None),
    *(("GET", path, None) for path in ("/v1/study", "/healthz", "/readyz", "/metrics", "/openapi.json", "/docs")),
    *(("GET", f"/dashboard{page}", None) for page in PAGES),
]


def commands() -> None:
    """The first run starts with nothing compiled."""
    rows: dict[str, dict[str, str]] = {line: {"Command": f"`{line.format(size='N')}`"} for line in ANALYSES}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            trial = offline.sample_trial(participants=size)
            offline.write_trial(trial, "trial.csv")
            write_frame(trial[["steps_prev_30min", "steps_yesterday", "temperature"]].fillna(0), "points.csv")
            for line, row in rows.items():
                arguments = line.format(size=size).split()
                if size == SIZES[0]:
                    with tempfile.TemporaryDirectory() as cache:
                        cold = command_cost(*arguments, NUMBA_CACHE_DIR=cache)
                    row["First run, s"] = f"{cold.seconds:.1f}"
                    command_cost(*arguments)
                cost = command_cost(*arguments)
                expect(line != "--help" or cost.seconds < 0.3, "--help in 0.3 s")
                row[f"{size:,}, s"] = f"{cost.seconds:.2f}"
                if size == SIZES[-1]:
                    row["MB"] = f"{cost.megabytes:.0f}"
    show("Commands, by participants", rows.values())


def functions() -> None:
    study, rows = load_study(), {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, call in _calls(size, study).items():
                seconds = best_seconds(call, repeats=2 if size == SIZES[0] else 1)
                rows.setdefault(name, {"Function": f"`{name}`"})[f"{size:,}, s"] = f"{seconds:.3f}"
    show("Functions, warm", rows.values())


def _calls(size: int, study: Any) -> dict[str, Callable[[], Any]]:
    trial, panel = offline.sample_trial(participants=size), offline.latent_factor_trial(size, 5 * DAYS)
    points = np.random.default_rng(0).normal(size=(len(trial), 4))
    return {
        "sample_trial": lambda: offline.sample_trial(participants=size),
        "write_trial": lambda: offline.write_trial(trial, "trial.csv"),
        "read_trial": lambda: offline.read_trial("trial.csv", study),
        "check": lambda: offline.check(trial, study).to_dict(),
        "fit": lambda: offline.fit(trial).to_dict(),
        "simulate": lambda: offline.simulate(trial).to_dict(),
        "tune": lambda: offline.tune(trial, **SHORT_SEARCH).to_dict(),
        "compare": lambda: offline.compare(trial, **SHORT_SEARCH).to_dict(),
        "effect": lambda: offline.effect(trial, study).to_dict(),
        "evaluate": lambda: offline.evaluate(trial, study).to_dict(),
        "personalization": lambda: offline.personalization(trial, study).to_dict(),
        "counterfactuals": lambda: offline.counterfactuals(trial, study),
        "latent_factor_trial": lambda: offline.latent_factor_trial(size, 5 * DAYS),
        "counterfactuals_from_matrices": lambda: offline.counterfactuals_from_matrices(panel.outcome, panel.action),
        "thin": lambda: offline.thin(points),
    }


def service() -> None:
    """On SQLite. A route's first call is to a server that has just started, and the rest give the median."""
    commands, routes = {}, {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            build_cohort(url := f"sqlite:///{folder}/trial.db", size, DAYS, unlearned=1)
            write_study(revise_study(load_study(), policy={"gamma": 0.99}), "amended.toml")
            for line in OPERATIONS:
                cost = command_cost(*line.split(), check=not line.startswith(FINDS_FAULT), STEPCUE_DATABASE_URL=url)
                commands.setdefault(line, {"Command": f"`{line}`"})[f"{size:,}, s"] = f"{cost.seconds:.2f}"
            began = time.perf_counter()
            with Server(url, folder, "--rehearsal", "--no-updates") as server:
                ready = time.perf_counter() - began
                expect(ready < 3, "the service is ready in 3 s")
                commands.setdefault("serve", {"Command": "`serve`, until ready"})[f"{size:,}, s"] = f"{ready:.2f}"
                server.client.post("/dashboard", data={"password": ADMIN_TOKEN})
                for method, path, body in ROUTES:
                    first, *rest = (_milliseconds(server, method, path, body, key) for key in range(1, REQUESTS + 1))
                    name = f"`{method} {path.partition('?')[0].replace('new{', '{').replace(POINT, '…')}`"
                    routes.setdefault(name, {"Route": name})[f"{size:,}, ms"] = f"{first:.1f} / {median(rest):.1f}"
    show("The service's commands, by participants", commands.values())
    show("Routes: first call / warm", routes.values())


def studies() -> None:
    """Each shipped study for 42 days, by its first component."""
    rows = []
    for name in SHIPPED:
        study, seconds = shipped_study(name), defaultdict(list)
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                build_cohort(url := f"sqlite:///{folder}/trial.db", size, DAYS, unlearned=1, study=study)
                write_study(study, "study.toml")
                for line in FOR_EACH_STUDY:
                    arguments = line.format(size=size, component=study.names[0]).split()
                    run = partial(command_cost, *arguments, check=line != "audit", STEPCUE_DATABASE_URL=url)
                    if size == SIZES[0] and line.startswith("simulate"):
                        run()  # a study may need kernels of its own
                    seconds[f"`{arguments[0]}`"].append(f"{run().seconds:.1f}")
        rows.append({"Study": name, **{command: " / ".join(both) for command, both in seconds.items()}})
    show("Seconds for 37 / 3,700 participants", rows)


def _milliseconds(server: Server, method: str, path: str, body: Any, key: int) -> float:
    id = f"p{key}"
    reply = server.client.request(method, path.format(id=id, date=on(DAYS)), json=body(id) if callable(body) else body)
    if not (path.endswith("delivery") and reply.status_code == 409):
        reply.raise_for_status()
    return 1000 * reply.elapsed.total_seconds()
