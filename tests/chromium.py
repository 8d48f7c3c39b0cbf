"""A real browser. Its headless shell is taken where there is one, since that needs half the processor time."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH, nor named by CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
