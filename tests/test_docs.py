"""The analysts' pages run as written. The service's pages are run in `tests/service/guides`."""

import re
import shlex
from pathlib import Path

import pytest

from tests.printed import check_printed, examples

ROOT = Path(__file__).parents[1]
NEED_A_SERVER = {"connecting-an-app", "backends", "operating", "monitoring", "records", "tutorial"}
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if examples(page) and page.stem not in NEED_A_SERVER]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_print_what_it_shows(page, cli, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cli("sample-trial", "trial.csv")
    names = {}
    for language, code, shown in examples(page):
        if language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        else:
            lines = filter(None, (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines()))
            printed = ""
            for command, *arguments in lines:
                assert command == "stepcue"
                printed += str(cli(*arguments))
        check_printed(shown, printed)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
