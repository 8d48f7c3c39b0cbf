"""What holds for every kind of report, on 37 participants whose ids have 40 characters."""

import io
import re
import unicodedata
from dataclasses import replace

import pypdf
import pytest

import offline
from benchmarks.evaluation import WORLDS
from offline.results.page import MAX_ROWS, write_page
from offline.thinning.draws import read_draws
from offline.thinning.summary import thin_draws
from policy import load_study
from tests.chromium import chromium
from tests.policy.designs import two_nudges

QUICK = {"users": 32, "cycles": 1, "values": 2, "folds": 2}
NUMBER = r"(?<![\w.])\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?%?"
PAPER_PIXELS = 688  # A4 less its margins. Letter is wider
TOO_WIDE = (
    "width => [...document.querySelectorAll('td, th, img, p')].filter(e => e.getBoundingClientRect().right > width)"
)


def thin(trial, folder):
    trial[["outcome", "temperature"]].dropna().to_csv(folder / "draws.csv", index=False)
    options = {"kernel": "gaussian", "bandwidth": None, "standardize": True, "exact_mmd": False, "seed": 0}
    return thin_draws(read_draws(folder / "draws.csv", (), ()), None, **options)


def uneven(trial):
    return trial.assign(outcome=trial["outcome"].mask((trial["action"] == 0) & (trial["slot"] == 1)))


KINDS = {
    "fit": lambda trial, _: offline.fit(trial),
    "check": lambda trial, _: offline.check(trial, load_study()),
    "simulate": lambda trial, _: offline.simulate(trial, users=64),
    "tune": lambda trial, _: offline.tune(trial, **QUICK),
    "compare": lambda trial, _: offline.compare(trial, **QUICK),
    "effect": lambda trial, _: offline.effect(trial, load_study(), moderators=["location", "day"]),
    "evaluate": lambda trial, _: offline.evaluate(trial),
    "personalization": lambda trial, _: offline.personalization(trial, reruns=99),
    "counterfactuals": lambda trial, _: offline.counterfactuals(trial, load_study(), method="user"),
    "thin": thin,
    "power": lambda *_: offline.power(days=42, slots=5, probability=0.6, availability=0.8, effect=0.05),
}
# These have conclusions of other forms, on pages like the above.
OTHER_FINDINGS = {
    "simulate, stress": lambda trial, _: offline.simulate(trial, stress=True, users=32),
    "effect, bounds": lambda trial, _: offline.effect(uneven(trial), load_study()),
    "effect, options": lambda *_: offline.effect(
        offline.sample_trial(two_nudges(), days=8), two_nudges().focus("diary")
    ),
    "check, uneven": lambda trial, _: offline.check(uneven(trial).assign(probability=0.4 * trial["available"])),
    "evaluate, bounds": lambda trial, _: offline.evaluate(uneven(trial)),
    "evaluate, delayed": lambda *_: offline.evaluate(next(iter(WORLDS.values())).trial(40, seed=1)),
    "evaluate, arms": lambda *_: offline.evaluate(
        offline.sample_trial(two_nudges(), days=8), two_nudges().focus("diary")
    ),
    "evaluate, distrusted": lambda trial, _: offline.evaluate(trial.assign(probability=0.4), trust_probabilities=True),
    "personalization, found": lambda trial, _: offline.personalization(
        trial.assign(outcome=(trial["outcome"] + 500 * trial["action"]).clip(upper=20_000)), reruns=99
    ),
    "power, simulated": lambda *_: offline.power(load_study(), participants=24, days=7, effect=0.3, trials=50),
}


@pytest.fixture(scope="module")
def trial():
    table = offline.sample_trial(participants=37, days=8)
    return table.assign(
        participant=table["participant"].map(lambda sim: f"NORTHERN-CLINIC-{sim[3:]:0>4}-SECOND-WAVE-CONSENT")
    )


@pytest.fixture(scope="module")
def made(trial, tmp_path_factory):
    """Each result by name, made once."""
    results, folder = {}, tmp_path_factory.mktemp("reports")

    def result(name):
        if name not in results:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("platformdirs.user_cache_path", lambda name: folder)  # where tuning keeps its progress
                results[name] = (KINDS | OTHER_FINDINGS)[name](trial, folder)
        return results[name]

    return result


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page()


def tables_of(result):
    return [table for section in result.sections() for table in section.tables]


def rounded(text):
    """The least and greatest numbers that would be shown so, and whether it is a percentage."""
    digits, _, exponent = text.rstrip("%").replace(",", "").partition("e")
    value, half = float(digits), 0.5 * 10.0 ** -len(digits.partition(".")[2])
    return (value - half) * 10.0 ** int(exponent or 0), (value + half) * 10.0 ** int(exponent or 0), text.endswith("%")


@pytest.mark.parametrize("kind", KINDS | OTHER_FINDINGS)
def test_each_number_of_the_conclusion_is_in_a_table(made, kind):
    result, words = made(kind), []
    for table in tables_of(result):
        words += [table.caption, *(text for column in table.shown(MAX_ROWS) for text in (column.header, *column.cells))]
    shown = list(map(rounded, re.findall(NUMBER, " ".join(words))))
    for text in re.findall(NUMBER, result.conclusion.replace("95% interval", "")):
        low, high, percent = rounded(text)
        middle = (low + high) / 2
        # One must be the other, rounded. A table's whole number is too coarse to stand for a decimal.
        assert any(
            unit == percent and (low <= (least + most) / 2 <= high or (most - least < 0.5 and least <= middle <= most))
            for least, most, unit in shown
        ), f"{text} of: {result.conclusion}"
    assert all(section.heading for section in result.sections())
    assert len(result.methods) > 80
    assert not re.search(r"\de-\d\d", result.conclusion)


def squeezed(text):
    return re.sub(r"\s", "", unicodedata.normalize("NFKC", text))


@pytest.mark.parametrize("kind", KINDS)
def test_every_row_and_column_is_printed_on_a4_and_letter(made, kind, trial, tab, tmp_path):
    report = made(kind)._content()
    # Later plots are slow to draw and cannot hide a row. Each analysis's own tests draw them all.
    sections = [report.sections[0], *(replace(section, plots=tuple) for section in report.sections[1:])]
    write_page(replace(report, sections=sections), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    assert tab.locator("img").count() > 0
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")

    # A wide table is printed in blocks of columns, so each line is known by its first cell and the cells after it.
    lines = tab.evaluate(
        "[...document.querySelectorAll('tr')].map(row => [...row.cells].map(cell => cell.textContent))"
    )
    on_page = {(line[0], text) for line in lines for text in line}
    for table in tables_of(made(kind)):
        columns = [[column.header, *column.cells] for column in table.shown(len(table.frame))]
        assert {pair for column in columns for pair in zip(columns[0], column, strict=True)} <= on_page

    for paper in ("A4", "Letter"):
        printed = squeezed(
            "".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(tab.pdf(format=paper))).pages)
        )
        assert [line for line in lines if squeezed("".join(line)) not in printed] == []
        if kind in ("personalization", "counterfactuals"):
            assert all(len(one) == 40 and one in printed for one in trial["participant"].unique())

    tab.emulate_media(media="print")  # text past the paper's edge would be in the PDF, but shrunk or unseen
    tab.set_viewport_size({"width": PAPER_PIXELS, "height": 800})
    assert tab.evaluate(f"{TOO_WIDE}.map(e => e.textContent)", PAPER_PIXELS + 1) == []
    tab.emulate_media(media="screen")
    tab.set_viewport_size({"width": 390, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    tab.emulate_media(media="null")
