"""The shell examples of the README and of the service's pages run as written, against `stepcue serve`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import printed
from tests.service.servers import Server

ROOT = Path(__file__).parents[3]
DEFAULTS = {"STEPCUE_DATABASE_URL": "", "STEPCUE_ADMIN_TOKEN": "", "no_proxy": "127.0.0.1"}
pytestmark = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")


@pytest.fixture
def server(tmp_path):
    with Server("", tmp_path, environment=DEFAULTS) as server:
        yield server


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def examples(page):
    return "".join(blocks(page))


def run(script, server):
    """What it prints."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-euo", "pipefail", "-c", script.replace("http://127.0.0.1:8000", server.url)]
    environment = server.environment | {"PATH": path}
    done = subprocess.run(command, cwd=server.folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(page, server):
    """Run a page's shell examples in one shell, and check what it says that each prints."""
    shell = [(code, shown) for language, code, shown in printed.examples(ROOT / page) if language == "sh"]
    output = run("printf '\\0'\n".join(code for code, _ in shell), server)
    for (_, shown), own in zip(shell, output.split("\0"), strict=True):
        printed.check_printed(shown, own)
    return output


def replies(script, server):
    return [json.loads(line) for line in run(script, server).splitlines()]


def test_the_readme_and_then_the_operators_page(server):
    first_request, first_analysis = blocks("README.md")
    run(first_analysis, server)
    enrolled, decision, outcome = replies(first_request, server)
    assert (enrolled["state"], decision["reason"], outcome) == ("active", "randomized", {"value": 412})

    output = "".join(follow(f"docs/{page}.md", server) for page in ("monitoring", "records", "operating"))
    assert "GREEN: All checks pass." in output
    assert "Version 2 is in force" in output
    exported = pd.read_csv(server.folder / "trial.csv")
    assert exported[["participant", "action", "outcome"]].to_numpy().tolist() == [["ann", decision["action"], 412]]


def test_the_first_request_that_serve_prints(server):
    script = server.log.read_text().partition("ask for a decision:")[2].partition("\n\n{")[0]
    script = "\n".join(line for line in script.splitlines() if line.startswith("  "))
    assert replies(script, server)[1]["reason"] == "randomized"


def test_the_app_developers_page(server):
    decision, outcome, report, moved, paused = replies(examples("docs/connecting-an-app.md"), server)
    assert (decision["reason"], decision["day"], outcome) == ("randomized", 0, {"value": 412})
    assert (report["reason"], report["probability"]) == ("fallback", 0.3)
    assert (moved["timezone"], len(paused["pauses"])) == ("America/Chicago", 1)
