import re

import numpy as np
import pytest

from offline import effect, read_trial, sample_trial, write_trial
from policy.study_file import shipped_study
from tests.offline.inference.trials import randomized


def test_each_level_is_a_separate_fit_on_that_level_alone(adaptive):
    levels = effect(adaptive, moderators="location").differences.levels("location").set_index("value")
    assert list(levels.index) == ["home", "other", "work"]
    for level, rows in adaptive.groupby("location"):
        np.testing.assert_allclose(levels.loc[level][:2], effect(rows).average[:2], rtol=1e-7)


def test_the_effect_at_work_in_the_real_trial(data, study):
    result = effect(read_trial(data / "any.csv", study), study, controls="steps_prev_30min", moderators="location")
    table = next(frame for caption, frame in result.tables().items() if caption.startswith("The effect by"))
    assert table.set_index("value")["estimate"]["work"] == pytest.approx(0.17, abs=0.005)


def test_a_feature_is_shown_in_its_inputs_units(study):
    trial = sample_trial(participants=20)
    by_feature = effect(trial, study, moderators="study_day,other_location").differences
    by_column = effect(trial, study, moderators="day,I(location == 'other')").differences
    assert by_feature.levels("study_day")["value"].iloc[[0, -1]].tolist() == [0, 41]
    np.testing.assert_allclose(by_feature.levels("study_day"), by_column.levels("day"), rtol=1e-6)
    elsewhere = by_feature.levels("other_location").set_index("value").loc["yes"]
    np.testing.assert_allclose(elsewhere, by_column.levels("location").set_index("value").loc["other"], rtol=1e-6)


def test_the_methods_say_what_was_run():
    trial = randomized()
    plain = effect(trial).methods
    fuller = effect(trial.assign(outcome=trial["outcome"] > 0), controls="x", moderators="day", lags=[1]).methods
    for words in ("Qian", "controls were x and day", "joint F test", "later outcomes", "25 degrees"):
        assert words in fuller
        assert words not in plain


def test_the_command_and_its_report(cli, tmp_path):
    trial = sample_trial(participants=20).rename(columns={"location": "<b>place"})
    write_trial(trial, tmp_path / "t.csv")
    terms = ("--moderator", "poly(day, 2)", "--moderator", "<b>place", "--lag", "1,2", "--sum", 3)
    text = cli("effect", tmp_path / "t.csv", *terms, "--report", tmp_path / "r.html")
    assert text.startswith("On average a suggestion changed the outcome by")
    assert "&lt;b&gt;place[work]" in (tmp_path / "r.html").read_text()


def test_without_a_study_the_files_own_labels_are_used(tmp_path):
    labels = {"outcome": "mood score", "x": "hours of sleep"}
    randomized().to_stata(tmp_path / "t.dta", write_index=False, variable_labels=labels)
    conclusion = effect(read_trial(tmp_path / "t.dta"), moderators="x").conclusion
    assert "changed the mood score by" in conclusion
    assert "by hours of sleep" in conclusion


def test_the_studys_words_and_units():
    mood = shipped_study("mood")
    result = effect(sample_trial(mood), mood, moderators="evening,stress")
    assert re.search(r"a breathing exercise changed the mood an hour later by \S+ points", result.conclusion)
    assert re.search(r"where stress was \S+ points", result.conclusion)
    assert result.tables()["The effect by slot"]["value"].tolist() == [1, 2]
