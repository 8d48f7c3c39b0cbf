import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import offline
from offline.counterfactual import counterfactuals, counterfactuals_from_matrices, latent_factor_trial, logged
from offline.counterfactual.averages import participant_effects
from offline.thinning import mmd
from stepcue.errors import StepcueError

COLUMNS = [
    *("participant", "day", "slot"),
    *("control", "control_low", "control_high", "treated", "treated_low", "treated_high"),
    *("effect", "effect_low", "effect_high", "control_neighbours", "treated_neighbours", "no_neighbours", "available"),
]


@pytest.fixture(scope="module")
def trial():
    return latent_factor_trial(24, 30, factors=1, noise=0.02)


@pytest.fixture(scope="module")
def found(trial):
    return counterfactuals(trial.table())


@pytest.fixture
def file(trial, tmp_path):
    offline.write_trial(trial.table(), tmp_path / "trial.csv")
    return tmp_path / "trial.csv"


def test_the_command_writes_what_python_returns(cli, file, found, tmp_path, monkeypatch):
    monkeypatch.setattr("offline.counterfactual.cells.BATCH_CELLS", 200)
    out, averages = tmp_path / "cells.csv", tmp_path / "averages.parquet"
    reply = cli("counterfactuals", file, "--out", out, "--averages", averages, "--json")
    cells = pd.read_csv(out, dtype={"participant": str})
    assert list(cells) == COLUMNS
    pd.testing.assert_frame_equal(cells, found.cells, check_dtype=False)
    pd.testing.assert_frame_equal(pd.read_parquet(averages), found.participants)
    assert_allclose(cells["effect"], cells["treated"] - cells["control"], atol=1e-12)
    assert (reply["method"], reply["rows"], reply["supports_individual_effects"]) == ("lowrank", 720, True)
    assert "by latent factors, which had the lowest held-out error" in reply["methods_text"]
    assert {"grand_mean", "participant_mean", "user", "time", "dr"} < {row["method"] for row in reply["errors"]}


def test_a_table_in_any_order_gives_what_its_matrices_give(trial):
    table = trial.table()
    table.loc[5, "outcome"] = np.nan
    table.loc[40, ["available", "action", "outcome"]] = 0, 0, 1e6
    from_table = counterfactuals(table.drop(100).sample(frac=1, random_state=0), method="dr", seed=3)
    outcome, action = trial.outcome.copy(), trial.action.astype(float)
    outcome.flat[5], action.flat[[40, 100]] = np.nan, np.nan
    from_matrices = counterfactuals_from_matrices(outcome, action, trial.probability, method="dr", seed=3)
    assert_array_equal(from_table.cells[COLUMNS[3:]], from_matrices.cells[COLUMNS[3:]])
    assert np.flatnonzero(from_table.cells["available"] == 0).tolist() == [40, 100]


def test_the_seed_fixes_the_held_out_cells(trial, found):
    assert counterfactuals(trial.table()).cells.equals(found.cells)
    assert not counterfactuals(trial.table(), seed=1).errors.equals(found.errors)


def test_the_outcomes_units_do_not_matter(trial, found):
    scaled = counterfactuals_from_matrices(trial.outcome * 1e4 + 1e6, trial.action, trial.probability)
    assert_allclose(scaled.matrix("effect_low") / 1e4, found.matrix("effect_low"), atol=1e-6)


def test_a_study_transforms_the_outcome_and_adds_context(study):
    table = offline.sample_trial(participants=10, days=10)
    with_study = counterfactuals(table, study, method="user")
    by_hand = counterfactuals(table.assign(outcome=np.log(table["outcome"] + 0.5)), method="user")
    assert (with_study.method, by_hand.method) == ("context+user", "user")
    assert with_study.errors["method"].tolist()[:3] == ["grand_mean", "participant_mean", "context"]
    pd.testing.assert_frame_equal(with_study.errors[:2], by_hand.errors[:2])


def test_cells_without_neighbours_are_flagged_and_wider(trial):
    action = trial.action.copy()
    action[3] = 1
    found = counterfactuals_from_matrices(trial.outcome, action, method="user")
    alone = found.matrix("control_neighbours") == 0
    width = found.matrix("control_high") - found.matrix("control_low")
    assert alone[3].all()
    assert found.matrix("no_neighbours")[alone].all()
    assert_allclose(found.matrix("control")[3], trial.outcome[action == 0].mean())
    assert width[alone].min() > width[~alone].max()
    assert np.isnan(found.participants.at[3, "estimate"])
    assert "have no neighbours" in str(found)


def test_a_participants_average_by_hand():
    outcome = np.tile([3.0, 1, 5, 2, 4, 0, np.nan], (4, 1))
    action = np.tile([1, 0, 1, 0, 1, 0, 1], (4, 1))
    data = logged.Logged.from_matrices(outcome, action, 0.25, None)
    row = participant_effects(data, np.ones((4, 7)), np.full((4, 7), 3.0)).iloc[0]
    scores = 2 + np.array([0, 0, 2 / 0.25, -1 / 0.75, 1 / 0.25, 1 / 0.75])
    assert (row["estimate"], row["se"], row["rows"]) == pytest.approx((scores.mean(), stats.sem(scores), 6))
    assert row["high"] == pytest.approx(scores.mean() + stats.t.ppf(0.975, 2) * stats.sem(scores))


@pytest.mark.parametrize("kind", ["constant", "exact", "narrow", "short", "unrandomized"])
@pytest.mark.parametrize("method", ["auto", "dr"])
def test_odd_trials_get_finite_answers(kind, method):
    shape = {"narrow": (2, 30), "short": (30, 2)}.get(kind, (8, 10))
    trial = latent_factor_trial(*shape, factors=1, noise=0 if kind == "exact" else 0.1, epsilon=1)
    outcome = np.full(shape, 7) if kind == "constant" else trial.outcome
    found = counterfactuals_from_matrices(
        outcome, trial.action, trial.action if kind == "unrandomized" else 0.5, method=method
    )
    assert np.isfinite(found.cells.to_numpy(float)).all()
    assert "individual effects" in str(found.focus(0, 1))
    assert len(list(found.figures())) == (
        5 if kind in ("short", "unrandomized") else 6
    )  # no averages without both actions


def test_the_report_shows_everything_and_keeps_ids_as_text(cli, trial, tmp_path):
    table = trial.table()
    table["participant"] = "<b>$" + table["participant"]
    offline.write_trial(table, tmp_path / "trial.csv")
    page = tmp_path / "report.html"
    reply = cli(
        "counterfactuals", tmp_path / "trial.csv", "--report", page, "--focus", "<b>$07", "--trajectories", 3, "--json"
    )
    text = page.read_text()
    assert text.count("<figure") == 8
    assert "<b>" not in text
    assert "Participant &lt;b&gt;$07: the mean outcome" in text
    assert [row["action"] for row in reply["representatives"]] == ["control"] * 3 + ["treated"] * 3


def test_representatives_are_near_and_stand_for_the_neighbourhood():
    trial = latent_factor_trial(200, 80, design="clustered", noise=0.02)
    near = (
        counterfactuals_from_matrices(trial.outcome, trial.action, method="user").focus(7, 5).neighbourhoods["treated"]
    )
    assert len(near.neighbours) == 25
    assert 7 not in near.neighbours.index
    assert (near.neighbours.index % 5 == 2).mean() > 0.9  # participant 7's cluster
    points, random = near.neighbours.to_numpy(), np.random.default_rng(0)
    chance = [mmd(points, random.choice(25, 5, replace=False)) for _ in range(20)]
    assert mmd(points, near.neighbours.index.get_indexer(near.representatives)) < np.median(chance)


def test_the_simulations_policy_is_pooled_and_greedy():
    trial = latent_factor_trial(400, 20, epsilon=0.2, effect=1, memory=None)
    assert_allclose(trial.probability, np.tile([0.5] + [0.9] * 19, (400, 1)))
    assert trial.action[:, 1:].mean() == pytest.approx(0.9, abs=0.015)
    assert (trial.outcome - np.where(trial.action, trial.treated, trial.control)).std() == pytest.approx(0.1, rel=0.03)
    assert np.linalg.matrix_rank(trial.control) == 4
    assert np.linalg.matrix_rank(latent_factor_trial(20, 20, design="nonlinear").control) == 20


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: counterfactuals(t.table(), method="best"), "method is 'best'; expected one of auto, user"),
        (lambda t: counterfactuals(t.table().assign(action=0)), "only 0 available .* under action 1"),
        (lambda t: counterfactuals(t.table().assign(outcome=3)), "every outcome is the same"),
        (lambda t: counterfactuals(t.table()[:30]), r"1 participant\(s\)"),
        (lambda t: counterfactuals(t.table().assign(outcome=1e200)), "participant 01, day 0, slot 1: outcome is 1e"),
        (lambda t: counterfactuals_from_matrices(t.outcome, t.action.T), "action has shape"),
        (lambda t: counterfactuals_from_matrices(t.outcome, t.action + 2), r"action\[0, 0\] is"),
        (lambda t: counterfactuals_from_matrices(t.outcome + np.inf, t.action), r"outcome\[0, 0\] is inf"),
        (lambda t: counterfactuals_from_matrices(t.outcome, t.action, 1), "allows the action"),
        (lambda t: counterfactuals_from_matrices(t.outcome, t.action, context=[1, 2]), "context must hold"),
        (lambda t: latent_factor_trial(5, 5, design="cubic"), "design is 'cubic'"),
        (lambda t: latent_factor_trial(5, 5, epsilon=0), "0 < epsilon"),
    ],
)
def test_bad_input_is_named(trial, call, message):
    with pytest.raises(StepcueError, match=message):
        call(trial)


def test_the_command_refuses_before_it_writes(cli, file, tmp_path, monkeypatch):
    before, out = file.read_bytes(), tmp_path / "cells.csv"
    assert "no participant 99" in cli("counterfactuals", file, "--out", out, "--focus", 99, fails=True)
    assert "is also an input" in cli("counterfactuals", file, "--out", file, fails=True)
    monkeypatch.setattr(logged, "MAX_CELLS", 100)
    assert "over the limit" in cli("counterfactuals", file, "--out", out, fails=True)
    assert file.read_bytes() == before
    assert not out.exists()
