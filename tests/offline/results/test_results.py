import base64
import hashlib
import re
from dataclasses import dataclass
from importlib.metadata import version
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offline import effect, evaluate, read_trial, sample_trial, write_trial
from offline.results import Result, Section, Table
from offline.results.drawing import shortened
from offline.results.numbers import cell, number
from offline.results.plots import plot
from stepcue.errors import StepcueError

IDS = [f"参与者-<b>{index}</b>-of-a-trial-with-very-long-ids" for index in range(9)]


@dataclass
class Made(Result):
    title = "A title"
    conclusion = "The regret was low."
    methods = "It was made up."
    tables_shown: int = 1

    def to_dict(self):
        return {}

    def sections(self):
        frame = pd.DataFrame({"id": ["=1+1", *IDS[1:]], "p": [0, 8.81e-174, *[0.06] * 7], "mixed": ["a", *range(8)]})
        wide = frame.join(pd.DataFrame(np.full((9, 20), 1 / 3)).add_prefix("column_"))
        yield Section("First", tables=[Table("Wide", wide)] * self.tables_shown, plots=self.plots)

    def plots(self):
        figure, axes = plot("a name that goes on " * 6, "y", wide=True)
        axes.plot(range(9), label="a name that goes on " * 4)
        axes.set_xticks(range(9), IDS, rotation=90)
        axes.legend()
        yield "A caption", figure


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    Made().report(path := tmp_path_factory.mktemp("page") / "page.html")
    return path.read_text()


def test_a_page_keeps_text_as_text_and_explains_its_words(page):
    assert "<b>" not in page
    assert page.count("&lt; 0.001") == 2
    assert "e-174" not in page
    assert re.findall("<dt>(.*?)</dt>", page)[:2] == ["p", "Regret"]
    assert page.count("Wide (continued)") >= 2


def test_a_wide_plot_is_redrawn_so_that_a_phone_can_read_it(page):
    svg = ElementTree.fromstring(base64.b64decode(re.search(r'srcset="[^,]*,([^"]*)', page)[1]))
    texts = svg.findall(".//{*}text")
    points = min(float(re.search(r"([\d.]+)px", text.get("style"))[1]) for text in texts)
    assert points * (390 - 32) / float(svg.get("width").removesuffix("pt")) >= 10
    assert max(len(text.text) for text in texts) < 60
    ticks = [text.text for text in texts if "…" in text.text]
    assert len(set(ticks)) == 9


@given(
    st.lists(st.text("ab参-", max_size=12), min_size=1, max_size=8),
    st.text("xy", max_size=30),
    st.text("z", max_size=30),
)
def test_shortened_ids_still_differ(middles, before, after):
    names = [before + middle + after for middle in middles]
    short = shortened(names, 18)
    assert len(set(short)) == len(set(names))
    assert max(map(len, short)) <= 18 or "参" in "".join(names)


@given(st.floats(-1e12, 1e12).filter(lambda value: abs(value) > 1e-300))
def test_a_number_keeps_three_digits(value):
    for text in (number(value), cell(value)):
        assert float(text.replace(",", "")) == pytest.approx(value, rel=0.05 if abs(value) < 1e-6 else 0.005, abs=0)


@pytest.mark.filterwarnings("ignore:Glyph .* missing")  # on a machine without a Chinese font
def test_saving_gives_whole_tables_and_replaces_only_an_earlier_report(tmp_path):
    (tmp_path / "mine.csv").write_text("kept")
    Made(tables_shown=2).save(tmp_path)
    Made().save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "mine.csv",
        "table-1.csv",
        "figure-1.svg",
        "figure-1.pdf",
        "methods.txt",
    }
    table = pd.read_csv(tmp_path / "table-1.csv")
    assert (table["id"][0], table["p"][1], table["column_19"][8]) == ("'=1+1", pytest.approx(8.81e-174, abs=0), 1 / 3)
    assert "a name that goes on" in pypdf.PdfReader(tmp_path / "figure-1.pdf").pages[0].extract_text()
    assert "It was made up. The analysis was run with Stepcue" in (tmp_path / "methods.txt").read_text()
    (tmp_path / "table-2.csv").write_text("somebody's own")
    with pytest.raises(StepcueError, match=r"table-2\.csv is not from a saved report"):
        Made(tables_shown=2).save(tmp_path)
    assert (tmp_path / "table-2.csv").read_text() == "somebody's own"


def test_the_page_and_the_json_say_what_made_them(cli, tmp_path):
    write_trial(sample_trial(participants=5, days=10), path := tmp_path / "trial.csv")
    made = cli("evaluate", path, "--seed", 7, "--report", tmp_path / "page.html", "--json")["provenance"]
    digest, page = hashlib.sha256(path.read_bytes()).hexdigest(), (tmp_path / "page.html").read_text()
    assert made["data"] == [{"name": "trial.csv", "bytes": path.stat().st_size, "sha256": digest}]
    assert (made["command"], made["seed"], made["version"]) == ("stepcue evaluate", 7, version("stepcue"))
    assert (made["study"]["name"], made["options"]["probability"]) == ("heartsteps", [0.3, 0.6])
    assert all(text in page for text in (digest, made["study"]["sha256"], made["date"], "probability: 0.3, 0.6"))
    assert str(tmp_path) not in page

    trial = read_trial(path)
    first = effect(trial, controls=["day"])
    trial.loc[0, "outcome"] = 12_345
    before, after = first.provenance, evaluate(trial).document()["provenance"]
    assert (before["command"], before["study"], before["options"]["controls"]) == ("offline.effect", None, ["day"])
    assert before["data"] == effect(read_trial(path)).provenance["data"] != after["data"]
    assert (after["data"][0]["name"], after["study"]) == ("trial.csv", made["study"])
