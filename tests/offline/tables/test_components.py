"""Components, options, arms and histories in a table."""

import numpy as np
import pandas as pd
import pytest

from offline import as_trial, read_trial, sample_trial, write_trial
from offline.tables.analysis import analysis_rows
from offline.tables.description import describe, option_probabilities
from policy import parse_study, revise_study
from policy.study_file import shipped_study
from stepcue.errors import StepcueError
from tests.offline.tables.test_sample import OTHER
from tests.policy.designs import two_nudges

STUDY = two_nudges()
DRINK_LESS = pd.DataFrame({"id": 1, "day": [0, 1, 2], "action": [0, 2, 1], "outcome": [0, 1, 1]})


@pytest.fixture(scope="module")
def trial():
    return sample_trial(STUDY, participants=8, days=6)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("study", [STUDY, None], ids=["with the study", "without"])
def test_an_analysis_sees_one_component(trial, tmp_path, study, ending):
    write_trial(trial.sample(frac=1, random_state=0), tmp_path / f"t.{ending}")
    for name, options in (("walk", ("tip", "challenge", "praise")), ("diary", ("standard", "new"))):
        rows, focused = analysis_rows(read_trial(tmp_path / f"t.{ending}", study, component=name), study)
        own, about = trial[trial["component"] == name].reset_index(drop=True), describe(rows)
        pd.testing.assert_frame_equal(rows, own[rows.columns], check_dtype=False)
        assert (about.component, about.options, sorted(about.arms)) == (name, options, sorted(STUDY.arms))
        assert [c for c in rows if c.startswith("probability_")] == [f"probability_{option}" for option in options]
        np.testing.assert_allclose(option_probabilities(rows).sum(axis=1), rows["probability"])
        assert focused == (study and study.focus(name))
        pd.testing.assert_frame_equal(analysis_rows(rows, focused)[0], rows)


def test_which_component(trial):
    assert "This is the component walk. For diary, give" in describe(analysis_rows(trial, STUDY)[0]).notes[0]
    assert len(analysis_rows(trial, STUDY.focus("diary"))[0]) == 8 * 6 * 2
    alone = revise_study(shipped_study("drink-less"), slots_per_day=2)
    assert len(analysis_rows(trial, alone, component="diary")[0]) == 8 * 6 * 2
    for table, study, component, message in [
        (trial, None, None, "has several components; choose one of diary, walk with --component"),
        (trial, None, "run", "has no rows of the component run"),
        (trial, STUDY, "run", "the study has no component 'run'"),
        (trial[trial["component"] == "diary"], STUDY, None, "has no rows of the component walk"),
        (trial.drop(columns="component"), None, "walk", "has no column component"),
    ]:
        with pytest.raises(StepcueError, match=message):
            analysis_rows(table, study, component=component)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("component", "run", "component is run; expected one of walk, diary"),
        ("slot", 3, "slot is 3; expected a whole number from 1 to 2"),
        ("outcome", 0.5, "outcome is 0.5; expected 0 or 1"),
        ("action", 3, "action is 3; expected 0 for nothing, or 1 to 2 for standard, new"),
        ("option", "standard", "option is standard; expected the one that its action numbers"),
        ("probability_new", 0.4, "probability is 0.5; expected 0.7, by probability_standard and probability_new"),
        ("arm", "control", "arm is control; expected the same as in the participant's other rows"),
    ],
)
def test_each_row_is_checked_against_its_own_component(trial, column, value, message):
    row = trial.query("option == 'new' and arm == 'adaptive'").index[-1]
    wrong = trial.copy()
    wrong.loc[row, column] = value
    with pytest.raises(StepcueError, match=f"row {row}: {message}"):
        as_trial(wrong, STUDY)


def test_options_as_others_log_them():
    study, expected = shipped_study("drink-less"), [[0.3, 0.3]] * 3
    for table, given, options in [
        (DRINK_LESS, study, {}),
        (DRINK_LESS.assign(action=["none", "New", "standard"]), study, {}),
        (DRINK_LESS.drop(columns="action").assign(option=[None, "new", "standard"]), study, {}),
        (DRINK_LESS, None, {"constant_probability": [0.3, 0.3]}),
        (DRINK_LESS.assign(prob=[0.4, 0.3, 0.3]), None, {"probability_of_action": True}),
        (DRINK_LESS.assign(prob=[0.4, 0.3, 0.3]), study, {"probability_of_action": True}),
        (DRINK_LESS.assign(probability_a=0.3, probability_b=0.3), None, {}),
    ]:
        rows, _ = analysis_rows(as_trial(table, given, **options), given)
        assert (rows["action"].tolist(), option_probabilities(rows).tolist()) == ([0, 2, 1], expected)


def test_a_pilot_with_one_thing_to_send_serves_a_study_with_several():
    rows, _ = analysis_rows(DRINK_LESS.assign(action=[0, 1, 1], probability=0.5), shipped_study("drink-less"))
    assert (describe(rows).options, option_probabilities(rows).shape) == ((), (3, 1))
    assert "taken for a yes-or-no trial" in " ".join(describe(rows).notes)


def test_a_released_study_may_have_inputs_with_the_names_of_new_columns(tmp_path):
    inputs = {name: {"levels": ["left", "right"]} for name in ("component", "arm", "option")}
    study = revise_study(parse_study(OTHER), inputs=inputs | {"probability_rain": {"range": [0, 1]}})
    trial = sample_trial(study, participants=3, days=5)
    write_trial(trial, tmp_path / "t.csv")
    for given in (study, None):
        rows, _ = analysis_rows(read_trial(tmp_path / "t.csv", given), given)
        pd.testing.assert_frame_equal(rows, trial, check_dtype=False)
        assert (describe(rows).component, describe(rows).options, describe(rows).arms) == (None, (), ())


def test_histories_are_worked_out_where_the_table_lacks_them(trial):
    rows, _ = analysis_rows(trial.drop(columns=["burden", "recent_steps"]).assign(sending=9.0), STUDY)
    assert "since the table has no such column: burden, recent_steps." in describe(rows).notes[-1]
    assert (rows["sending"] == 9).all()
    own = trial[trial["participant"] == "sim2"]
    time = own["day"] * 5 + np.floor((own["slot"] - 0.5) / own["component"].map({"walk": 5, "diary": 2}) * 5 - 0.5)
    for now, row in enumerate(rows[rows["participant"] == "sim2"].itertuples()):
        back = now - time
        assert row.burden == pytest.approx((0.95 ** (back - 1))[(back > 0) & (own["action"] > 0)].sum())
        recent = back.between(1, 4) & (own["component"] == "walk") & own["outcome"].notna()
        mean = np.average(own["outcome"][recent], weights=0.93 ** back[recent]) if recent.any() else np.nan
        assert row.recent_steps == pytest.approx(mean, nan_ok=True)


def test_a_history_is_not_made_up_from_half_the_rows(trial):
    rows, _ = analysis_rows(trial[trial["component"] == "walk"].drop(columns=["burden", "sending"]), STUDY)
    assert ("burden" in rows, "sending" in rows) == (False, True)
    assert "burden cannot be worked out without the rows of diary" in " ".join(describe(rows).notes)
