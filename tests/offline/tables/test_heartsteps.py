import statistics

import pandas as pd
import pytest

from offline import import_heartsteps, read_trial
from stepcue.errors import StepcueError

HEADER = (
    "user.index,decision.index,decision.index.nogap,sugg.select.slot,avail,send,send.active,jbsteps30.zero,"
    "jbsteps30pre.zero,dec.temperature,dec.location.category"
)


@pytest.mark.parametrize(
    ("name", "options"), [("any", ["--treatment", "any"]), ("walking", []), ("thesis", ["--all-available"])]
)
def test_the_reference_tables_are_rebuilt(cli, data, tmp_path, name, options):
    out = tmp_path / "trial.csv"
    cli("import-heartsteps", data / "suggestions.csv", "--steps", data / "daily_steps.csv", *options, "--out", out)
    ours, reference = pd.read_csv(out), pd.read_csv(data / f"{name}.csv")
    # The reference has probabilities to six decimals and steps_sd_7d to four.
    pd.testing.assert_frame_equal(ours.round({"probability": 6}), reference, check_dtype=False, rtol=0, atol=5.1e-5)


@pytest.fixture
def suggestions(tmp_path):
    week = [f"1,{day},{day},2,True,False,,{day * day},1,20,home" for day in range(8)]
    rest = [
        "1,8,,3,True,True,True,5,5,20,work",  # travelling
        "1,9,8,3,False,True,True,5,5,20,work",  # sent while unavailable
        "1,10,9,4,True,True,False,5,5,20,work",  # anti-sedentary
        "1,11,10,5,False,,,5,5,-1024,café",
        "1,12,11,1,True,True,True,5,5,20,work",
    ]
    (tmp_path / "suggestions.csv").write_text("\n".join([HEADER, *rest, *week]), encoding="cp1252")
    return tmp_path / "suggestions.csv"


def test_the_recipe_on_a_small_file(suggestions, tmp_path):
    (tmp_path / "jbsteps.csv").write_text("user.index,study.day.nogap,steps\n1,6,10\n1,6,32\n1,,99\n")
    trial = import_heartsteps(suggestions, tmp_path / "jbsteps.csv")
    columns = ["day", "slot", "available", "probability", "action", "location", "steps_yesterday"]
    assert trial[columns].to_numpy().tolist()[7:] == [
        [7, 2, 1, 3 / 7, 0, "home", 42],
        [7, 5, 0, 0, 0, "other", 42],
        [8, 1, 1, 3 / 7, 1, "work", 0],
    ]
    assert trial["steps_sd_7d"].dropna().to_dict() == {7: pytest.approx(statistics.stdev(d * d for d in range(7)))}


def test_options(cli, suggestions, tmp_path):
    cli("import-heartsteps", suggestions, "--treatment", "any", "--all-available", "--out", tmp_path / "t.parquet")
    trial = read_trial(tmp_path / "t.parquet")
    assert (len(trial), set(trial["probability"]), trial["steps_yesterday"].count()) == (11, {0.6}, 0)
    assert "also an input" in cli("import-heartsteps", suggestions, "--out", suggestions, fails=True)
    with pytest.raises(StepcueError, match=r"no column study\.day\.nogap"):
        import_heartsteps(suggestions, suggestions)
