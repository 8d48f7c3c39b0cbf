import numpy as np
import pytest

from offline import check, sample_trial, write_trial
from tests.offline.reward.pilots import pilot
from tests.policy.designs import two_nudges


def test_the_counts_are_those_of_the_table(cli, tmp_path):
    trial = sample_trial(participants=6, days=20).iloc[:-30]
    write_trial(trial, tmp_path / "t.csv")
    result, available = cli("check", tmp_path / "t.csv", "--json"), trial[trial["available"] == 1]
    assert [result[key] for key in ("sound", "participants", "days", "rows", "sent")] == [
        True,
        6,
        20,
        570,
        trial["action"].sum(),
    ]
    assert result["sends_per_day"] == pytest.approx(trial["action"].sum() / 114)
    assert result["missing"] == pytest.approx(available["outcome"].isna().mean())
    weeks = [(week["first_day"], week["last_day"], week["participants"]) for week in result["over_time"]]
    assert weeks == [(0, 6, 6), (7, 13, 6), (14, 19, 5)]
    assert [w["available"] for w in result["over_time"]] == pytest.approx(
        trial.groupby(trial["day"] // 7)["available"].mean().tolist()
    )
    work = next(row for row in result["balance"] if row["level"] == "work")
    shares = (available["location"] == "work").groupby(available["action"]).mean()
    assert [work["without"], work["with_send"]] == pytest.approx(shares.tolist())


def test_what_a_bandit_looks_at_is_balanced_and_what_follows_a_send_is_not():
    trial = pilot(60, 60, "confounded")
    trial["opened"] = trial["action"] * (trial["day"] % 3 == 0)
    result = check(trial.assign(low=trial.groupby("participant")["probability"].transform("max") > 0.5))
    assert result.problems == ["Points with and without a send differ in opened."]
    assert abs(result.balance.set_index("column")["difference"]["low"]) < 0.1


def test_balance_is_doubted_no_more_often_than_its_p_says():
    trial, random = pilot(20, 40, "adaptive", variance=1), np.random.default_rng(0)
    noise = {
        f"x{n}": random.exponential(size=len(trial)) + 5 * trial["probability"] * random.normal(0, 0.1)
        for n in range(90)
    }
    assert 0.3 < (check(trial.assign(**noise)).balance["p"] < 0.5).mean() < 0.7


def test_each_fault_is_said_first_and_none_is_an_error():
    trial = pilot(30, 60)
    lost = trial["outcome"].mask((trial["action"] == 0) & (trial["outcome"] < 0))
    for table, opening in [
        (trial.assign(probability=0.3), "Sends did not occur at the logged probabilities."),
        (trial.assign(outcome=lost), "Outcomes are missing at different rates"),
        (trial.assign(outcome=np.nan), "No randomized decision point has an outcome."),
        (trial.assign(available=0, action=0), "No decision point was randomized."),
    ]:
        result = check(table)
        assert (str(result).startswith(opening), result.document()["sound"]) == (True, False)


def test_arms_and_options(tmp_path):
    result = check(sample_trial(two_nudges(), participants=8, days=10), two_nudges(), component="diary")
    arms = result.to_dict()["arms"]
    assert [(arms[arm]["participants"], arms[arm]["probability"]) for arm in ("uniform", "control")] == [
        (2, 0.5),
        (2, 0),
    ]
    assert set(result.rates.table["option"]) == {"any", "standard", "new"}
    result.report(tmp_path / "check.html")
    assert (tmp_path / "check.html").read_text().count("<figure") == 4
