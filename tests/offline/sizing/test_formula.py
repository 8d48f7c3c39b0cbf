"""The four sample sizes are those of R's MRTSampleSize and MRTSampleSizeBinary."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from offline import power

HEARTSTEPS = "--days 42 --slots 5 --probability 0.6 --availability 0.8"
DESIGN = {"days": 42, "slots": 5, "probability": 0.6, "availability": 0.8}


@pytest.mark.parametrize(
    ("options", "participants", "reached"),
    [
        (f"{HEARTSTEPS} --effect 0.05", 80, 0.80084),
        (
            "--days 42 --slots 5 --probability 0.4 --availability 0.7 --effect 0.1 --shape quadratic --initial 0 "
            "--peak 28",
            32,
            0.80976,
        ),
        (
            "--days 30 --slots 2 --probability 0.5 --availability 0.9 --effect 0.12 --shape linear --initial 0.24 "
            "--power 0.9",
            52,
            0.90505,
        ),
        ("--days 30 --slots 1 --probability 0.6 --rate 0.1 --ratio 1.3", 130, 0.80043),
    ],
)
def test_the_values_of_r(cli, options, participants, reached):
    found = cli("power", *options.split(), "--json")
    assert (found["participants"], round(found["power"], 5)) == (participants, reached)


def test_losses_a_level_and_a_value_for_each_day():
    chances = np.linspace(0.7, 0.3, 42)
    result = power(
        **DESIGN | {"probability": chances}, effect=0.05, participants=90, dropout=0.3, missing=0.1, level=0.01
    )
    staying = 1 - 0.3 * np.linspace(0.5, 41.5, 42) / 42
    shift = np.sqrt(90 * 5 * 0.8 * 0.9 * np.sum(staying * chances * (1 - chances))) * 0.05
    critical = stats.t(88).ppf(0.995)
    assert result.power == pytest.approx(stats.nct(88, shift).sf(critical) + stats.nct(88, shift).cdf(-critical))


@given(st.integers(8, 5000), st.floats(0.3, 0.99), st.sampled_from([{}, {"rate": 0.1}, {"rate": 0.4, "ratio": 0.9}]))
def test_the_smallest_effect_needs_just_those_participants(participants, wanted, binary):
    least = power(**DESIGN, **binary, participants=participants, power=wanted)
    assert least.power == pytest.approx(wanted)
    assert (least.ratio or 2) < 1 if "ratio" in binary else (least.ratio or 1 + least.effect) > 1
    asked = {"effect": least.effect, "ratio": least.ratio, "rate": binary.get("rate")}
    assert power(**DESIGN, **asked, power=wanted - 1e-9).participants == participants


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--effect 0.05", "needs --days, --slots, --probability"),
        (HEARTSTEPS, "give the --effect"),
        (f"{HEARTSTEPS} --effect 0", "no effect at all"),
        (f"{HEARTSTEPS} --effect 1e-9", "too small"),
        (f"{HEARTSTEPS} --effect nan", "effect is nan"),
        (f"{HEARTSTEPS} --effect 0.1 --power 80", "power is 80.0; expected between 0 and 1"),
        (f"{HEARTSTEPS} --effect 0.1 --shape quadratic", "--peak"),
        (f"{HEARTSTEPS} --effect 0.1 --initial 0.2", "needs --shape"),
        (f"{HEARTSTEPS} --effect 0.1 --shape linear --participants 4", "at least 5"),
        (f"{HEARTSTEPS} --ratio 1.3", "needs --rate"),
        (f"{HEARTSTEPS} --rate 0.9 --ratio 1.3", "more than 1"),
        (f"{HEARTSTEPS} --effect 0.1 --heterogeneity 0.1", "need --study"),
        ("--days 1 --slots 1 --probability 0.5 --rate 0.9 --participants 3 --power 0.99", "too few"),
    ],
)
def test_a_question_that_has_no_answer(cli, options, message):
    assert message in cli("power", *options.split(), fails=True)


def test_the_report(cli, tmp_path):
    text = cli("power", *HEARTSTEPS.split(), "--effect", 0.05, "--report", tmp_path / "r.html")
    assert text.startswith("The trial needs 80 participants for a power of 80.1%")
    page = (tmp_path / "r.html").read_text()
    assert "We will enrol 80 participants for 42 days" in page
    assert page.count("<figure") == 2
