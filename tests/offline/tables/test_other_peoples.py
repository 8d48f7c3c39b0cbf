"""Tables under other names, with other ways of telling the time, and with other ways of logging the draw."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offline import as_trial, effect, read_trial, sample_trial, write_trial
from offline.tables.analysis import analysis_rows
from offline.tables.cells import Cells
from offline.tables.description import describe
from offline.tables.features import feature_table
from stepcue.errors import StepcueError

BASE = pd.DataFrame(
    {
        "participant": ["a"] * 4 + ["b"] * 2,
        "day": [0, 0, 1, 13, 0, 0],
        "slot": [1, 2, 1, 1, 1, 2],
        "available": [1, 1, 0, 1, 1, 1],
        "probability": [0.2, 0.2, 0, 0.7, 0.7, 0.2],
        "action": [1, 0, 0, 1, 0, 0],
        "outcome": [1.5, 2, 3, 4, 5, 6],
    }
)
MOMENTS = pd.Series(
    pd.to_datetime(["2024-02-28"] * 4 + ["2024-03-02"] * 2) + pd.to_timedelta(BASE["day"] * 24 + BASE["slot"] * 11, "h")
)
UNTIMED = BASE.drop(columns=["day", "slot"])


@pytest.fixture
def read(tmp_path):
    def read(table, study=None, **options):
        (tmp_path / "t.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return read_trial(tmp_path / "t.csv", study, **options)

    return read


def same(trial):
    pd.testing.assert_frame_equal(trial[BASE.columns], BASE)
    return " ".join(describe(trial).notes)


def test_usual_names_are_taken_and_said(read):
    theirs = ["User ID", "day_in_study", "slot", "avail", "rand_prob", "A", "Y"]
    trial = read(BASE.set_axis(theirs, axis=1))
    assert "User ID for participant, day_in_study for day, avail for available, rand_prob" in same(trial)
    assert [Cells.of(trial, "trial").find(name) for name in ("day", "Day in study", "a")] == ["day", "day", "action"]
    assert describe(as_trial(trial.iloc[2:])) == describe(trial)


def test_a_usual_name_is_not_taken_when_that_is_unclear_or_needless(read, study):
    two = BASE.rename(columns={"action": "treatment"}).assign(sent=0)
    with pytest.raises(StepcueError, match="it could be treatment or sent; say which with --column action=HEADER"):
        read(two)
    assert not same(read(two, columns={"action": "treatment"}))
    assert not same(read(BASE.assign(id=1, prob=0.9)))
    lacking = BASE.drop(columns="available")
    assert read(lacking.assign(i=0))["available"].all()
    assert read(lacking.assign(availability=[0.9, 0.9, 0.7, 0.7, 1, 1]))["available"].all()
    assert read(lacking.assign(avail=0), columns={"available": ""})["available"].all()
    same(read(lacking.assign(avail=list("YYNYYY"))))
    with pytest.raises(StepcueError, match="line 7: avail is 11; expected 0 or 1"):
        read(lacking.assign(avail=[1, 1, 0, 1, 1, 11]))


@pytest.mark.parametrize(
    "dates",
    [
        *(MOMENTS.dt.strftime(form) for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%d%b%Y")),
        MOMENTS.dt.strftime("%Y-%m-%dT%H:%M:%S") + pd.Series(["-08:00", "-08:00", "Z", "-07:00", "+09:00", "+0900"]),
        MOMENTS.dt.strftime("%b %d, %Y %I:%M %p"),
        (MOMENTS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1),
        (MOMENTS - pd.Timestamp(0)).dt.days,
        (MOMENTS - pd.Timestamp(0)) // pd.Timedelta(seconds=1),
        (MOMENTS - pd.Timestamp(0)) // pd.Timedelta(milliseconds=1),
    ],
    ids=lambda dates: str(dates[0]),
)
def test_dates_for_days(read, dates):
    for table in (BASE.assign(day=dates), BASE.drop(columns="day").assign(date=dates)):
        trial = read(table)
        assert "Day 0 is each participant's first date" in same(trial)
        assert trial["date"].tolist() == MOMENTS.dt.floor("D").tolist()


def test_timestamps_and_clock_times_order_the_slots(read):
    same(as_trial(UNTIMED.assign(timestamp=MOMENTS.dt.tz_localize("America/Chicago"))[::-1]))
    same(read(UNTIMED.assign(date=MOMENTS.dt.date, time=MOMENTS.dt.strftime("%I:%M %p"))[::-1]))
    same(read(UNTIMED.assign(day=BASE["day"], decision_point=[1, 2, 3, 27, 1, 2])[::-1]))
    with pytest.raises(
        StepcueError, match=r"line 8: timestamp is .*; expected each of a participant's decision points"
    ):
        read(UNTIMED.assign(timestamp=MOMENTS).iloc[[0, 1, 2, 3, 4, 5, 5]])


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (["01/02/2024"] * 2 + ["02/02/2024", "03/02/2024"] + ["01/02/2024"] * 2, "whether the day or the month"),
        (["2024-02-01"] * 2 + ["2024-02-30"] + ["2024-02-03"] * 3, "line 4: day is 2024-02-30; expected a date"),
        (["2024-02-01"] * 2 + ["1970-01-01"] + ["2024-02-03"] * 3, "line 4: day is 1970-01-01; .* within ten years"),
        ([0, 0, 1, 20_822, 0, 0], "line 5: day is 20822; .* are dates and day numbers mixed"),
    ],
)
def test_days_that_cannot_be_trusted(read, days, message):
    with pytest.raises(StepcueError, match=message):
        read(BASE.assign(day=days))


def test_counting_from_another_number(read, study):
    assert "starts at 1, which was taken for day 0" in same(read(BASE.assign(day=BASE["day"] + 1)))
    assert "starts at 0, which was taken for slot 1" in same(read(BASE.assign(slot=BASE["slot"] - 1), study))
    same(as_trial(BASE.assign(day=pd.to_timedelta(BASE["day"], "D"))))
    same(read(BASE.assign(day=BASE["day"] - 7), first_day=-7))
    assert "give --first-day 8" in describe(read(BASE.assign(day=BASE["day"] + 8))).notes[0]
    with pytest.raises(StepcueError, match="line 2: slot is 0"):
        read(BASE.assign(slot=[0, 2, 5, 1, 1, 2]), study)


def test_days_that_are_known_to_be_right_are_not_shifted(read):
    later = BASE[BASE["day"] > 0]
    for trial in (read(later, first_day=0), read(later.assign(study_version=1)), as_trial(as_trial(BASE).loc[[2, 3]])):
        assert trial["day"].tolist() == [1, 13]


@settings(max_examples=6)
@given(st.integers(1, 4), st.integers(0, 1), st.randoms())
def test_a_decision_number_or_the_slots_give_the_days(study, days, first, random):
    trial = sample_trial(participants=2, days=days)
    numbered = trial.drop(columns=["day", "slot"]).assign(decision_point=trial["day"] * 5 + trial["slot"] - 1 + first)
    shuffled = numbered.iloc[random.sample(range(len(trial)), len(trial))]
    for table in (shuffled, trial.drop(columns="day"), trial.drop(columns="slot")):
        pd.testing.assert_frame_equal(as_trial(table, study)[trial.columns], trial)


def test_the_order_of_the_rows_serves_for_an_effect_but_not_for_a_feature_of_the_day(study):
    trial = sample_trial(participants=8, days=4)
    bare = trial.drop(columns=["day", "slot"])
    result = effect(bare, study, controls=["steps_prev_30min"])
    pd.testing.assert_frame_equal(result.effect, effect(trial, study, controls=["steps_prev_30min"]).effect)
    with pytest.raises(StepcueError, match="no column day, which the study 'heartsteps' needs"):
        feature_table(as_trial(bare, study), study, ["study_day"])


def test_the_chance_of_the_action_taken(read):
    taken = BASE.assign(probability=[0.2, 0.8, 1, 0.7, 0.3, 0.8])
    same(read(taken, probability_of_action=True))
    with pytest.raises(StepcueError, match="line 2: probability is 0; expected more than 0"):
        read(taken.assign(probability=0), probability_of_action=True)


def test_a_constant_probability(read):
    lacking = BASE.drop(columns="probability")
    assert read(lacking, constant_probability=0.6)["probability"].tolist() == [0.6, 0.6, 0, 0.6, 0.6, 0.6]
    for table, constant, message in [
        (lacking, None, "or give --constant-probability"),
        (lacking, 60, "expected one between 0 and 1"),
        (BASE, 0.6, "line 2: probability is 0.2; expected 0.6, by the constant probability"),
    ]:
        with pytest.raises(StepcueError, match=message):
            read(table, constant_probability=constant)


def test_codes_for_a_missing_outcome(read, study):
    coded = BASE.assign(outcome=[1, "-99.0", "Refused", 4, -99, 6])
    assert read(coded, study, missing_outcome=["-99", "refused"])["outcome"].fillna(0).tolist() == [1, 0, 0, 4, 0, 6]
    with pytest.raises(StepcueError, match=r"line 3: outcome is -99\.0; .* give --missing-outcome -99"):
        read(coded, missing_outcome="refused")
    assert read(BASE.assign(outcome=[-99, -99, -60, 10, 50, 99]))["outcome"].min() == -99


def test_numbers_that_are_only_codes(read):
    trial = read(BASE.assign(Site=[10, 10, 2, 2, None, 1]), categories=["site", "slot"])
    assert (trial["Site"].cat.codes.tolist(), list(trial["Site"].cat.categories)) == (
        [2, 2, 1, 1, -1, 0],
        ["1", "2", "10"],
    )
    assert describe(as_trial(trial)).categories == ("Site", "slot")
    with pytest.raises(StepcueError, match="has no column ward"):
        read(BASE, categories="ward")


def test_an_export_has_rows_outside_the_study(read):
    export = BASE.assign(reason="policy", study_version=1)
    outside = export.iloc[[0, 0]].assign(day=None, reason="fallback")
    assert "Left out: 2 fallback decisions" in same(read(pd.concat([outside, export])))
    with pytest.raises(StepcueError, match="line 4: action is 3"):
        read(pd.concat([outside, export.assign(action=3)]))


def test_a_missing_input_can_leave_its_feature_missing(study):
    trial = as_trial(BASE.assign(temperature=[None, 1, 2, 3, 4, 5]), study)
    features = feature_table(trial, study, ["temperature", "study_day"], missing=np.nan)
    assert features.isna().sum().tolist() == [1, 0]


def test_an_outcome_that_is_not_the_studys(study):
    trial = sample_trial(participants=4, days=4)
    with pytest.raises(StepcueError, match="every outcome is 0 or 1, but the study 'heartsteps' expects 0 to 20000"):
        analysis_rows(trial.assign(outcome=trial["outcome"] > 9), study)
    logged, _ = analysis_rows(trial.assign(outcome=np.log1p(trial["outcome"])), study)
    assert "is transformed already" in describe(logged).notes[0]
    assert not describe(analysis_rows(trial, study)[0]).notes


def test_every_command_takes_the_reading_options(cli, tmp_path):
    trial = sample_trial(participants=6, days=14)
    write_trial(trial, tmp_path / "clean.csv")
    theirs = pd.read_csv(io.StringIO((tmp_path / "clean.csv").read_text())).drop(columns="probability")
    theirs.assign(day=theirs["day"] + 5, outcome=theirs["outcome"].fillna(-1)).to_csv(
        tmp_path / "theirs.csv", index=False
    )
    options = ("--first-day", 5, "--missing-outcome", -1, "--constant-probability", 0.6, "--json")
    assert (
        cli("fit", tmp_path / "theirs.csv", *options)["effect"]
        == cli("fit", tmp_path / "clean.csv", "--json")["effect"]
    )
