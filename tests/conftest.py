import gc
import json
import random
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import pytest
from click.testing import CliRunner

from policy import load_study
from stepcue.command import main

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")
gc.set_threshold(100_000)  # as a command does


def pytest_collection_finish():
    gc.freeze()  # or every full collection would go through all the imported modules again


@pytest.fixture(scope="session")
def data():
    """The folder of the real HeartSteps V1 files."""
    if not REAL_DATA.is_dir():
        pytest.skip("the HeartSteps V1 data is not beside this checkout")
    return REAL_DATA


@pytest.fixture(scope="session")
def study():
    return load_study()


@pytest.fixture
def seeded_secret(monkeypatch):
    """A trial that this process starts draws the same actions in every run."""
    monkeypatch.setattr("service.trial.trial.secrets", SimpleNamespace(token_bytes=random.Random(0).randbytes))


@pytest.fixture
def cli():
    """Run `stepcue` in this process. Gives the parsed JSON under --json, else stdout, or stderr where it must fail."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.stderr if fails else json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run
