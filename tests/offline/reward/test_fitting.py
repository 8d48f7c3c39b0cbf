import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from benchmarks.appendix_c import HELD_OUT, ROWS, TABLES
from offline import as_trial, fit, read_trial, sample_trial, write_trial
from offline.inference import least_squares as solver
from offline.reward import model
from offline.reward.model import least_squares, small_model
from offline.tables.features import feature_table
from policy import load_study, parse_study, revise_study
from stepcue.errors import StepcueError
from tests.offline.tables.test_sample import OTHER


@pytest.fixture(scope="module")
def trial():
    return sample_trial(participants=12)


def plain_fit(trial, study):
    rows = trial[(trial["available"] == 1) & trial["outcome"].notna()]
    features = feature_table(rows, study)
    effect = features[list(study.prior.effect)].mul(rows["action"], axis=0).add_prefix("effect ")
    design = features[list(study.prior.baseline)].add_prefix("baseline ").join(effect)
    return sm.OLS(np.log(rows["outcome"] + 0.5), design).fit()


@pytest.mark.parametrize(("size", "batch"), TABLES)
def test_appendix_c_to_every_printed_digit(cli, data, size, batch):
    training = ",".join(str(one) for one in range(1, 38) if one not in HELD_OUT[batch])
    result = cli("fit", data / "thesis.csv", "--participants", training, "--model", size, "--json")
    terms = [*result["effect"].values(), *result["baseline"].values()]
    assert result["rows"] == ROWS[batch]
    assert ([round(t["estimate"], 4) for t in terms], [round(t["se"], 3) for t in terms]) == TABLES[size, batch]


def test_the_walking_trial_gives_the_built_in_study(data, study):
    fitted = fit(read_trial(data / "walking.csv")).to_study()
    for name, feature in study.features.items():
        assert fitted.features[name].model_dump(include={"mean", "sd"}) == pytest.approx(
            {"mean": feature.mean, "sd": feature.sd}, rel=1e-5
        )
    for ours, theirs in (fitted.prior.baseline, study.prior.baseline), (fitted.prior.effect, study.prior.effect):
        assert [c.mean for c in ours.values()] == pytest.approx([c.mean for c in theirs.values()], abs=6e-5)
    assert fitted.policy.noise_variance == pytest.approx(7.35, abs=0.005)


def test_against_statsmodels(trial, study, monkeypatch):
    monkeypatch.setattr(solver, "BATCH_NUMBERS", 5000)
    monkeypatch.setattr(model, "KEPT_NUMBERS", 0)
    result, plain = fit(trial), plain_fit(trial, study)
    expected = np.column_stack([plain.params, plain.bse, plain.conf_int(), plain.tvalues, plain.pvalues])
    np.testing.assert_allclose(pd.concat([result.baseline, result.effect]), expected, atol=1e-10)
    assert list(result.statistics.values()) == pytest.approx(
        [plain.nobs, 12, plain.scale, plain.rsquared, plain.rsquared_adj]
    )
    assert f"{plain.llf:.1f}" in result.diagnostics()


def test_backward_selection(trial, study):
    result, full = fit(trial, model="stepwise"), plain_fit(trial, study).pvalues
    held = [f"baseline {term}" for term in study.prior.effect] + ["effect intercept"]
    first = result.stepwise.iloc[0]
    assert (f"{first['part']} {first['term']}", first["p"]) == (
        full.drop(held).idxmax(),
        pytest.approx(full.drop(held).max()),
    )
    kept = plain_fit(trial, result.study)
    np.testing.assert_allclose(pd.concat([result.baseline, result.effect])["estimate"], kept.params)
    held = [f"baseline {term}" for term in result.effect.index] + ["effect intercept"]
    assert (kept.pvalues.drop(held) < 0.05).all()
    assert len(kept.params) + len(result.stepwise) == 12


def test_a_constant_term_gets_zero(trial, study):
    at_home = trial.assign(location="home")
    result = fit(at_home)
    assert result.baseline["estimate"][["other_location", "work_location"]].tolist() == [0, 0]
    assert "effect other_location" in result.notes()[1]
    without = plain_fit(trial, _without_location(study))
    assert least_squares(at_home, study).noise_variance == pytest.approx(without.scale)
    assert result.to_study().prior.effect["other_location"].variance == 0.1


def _without_location(study):
    parts = study.prior.model_dump(include={"baseline", "effect"})
    prior = {part: {t: c for t, c in terms.items() if "location" not in t} for part, terms in parts.items()}
    return revise_study(study, prior=prior)


def test_too_little_data(trial):
    with pytest.raises(StepcueError, match="too few to fit 12 terms"):
        fit(trial.head(12))
    with pytest.raises(StepcueError, match="sent at none"):
        fit(trial.assign(action=0))
    with pytest.raises(StepcueError, match="lacks study_day"):
        small_model(parse_study(OTHER))


def test_a_study_file_from_pilot_data(cli, trial, tmp_path):
    write_trial(trial, tmp_path / "pilot.csv")
    report = tmp_path / "fit.html"
    cli("fit", tmp_path / "pilot.csv", "--model", "small", "--write-study", tmp_path / "s.toml", "--report", report)
    study = load_study(tmp_path / "s.toml")
    plain = plain_fit(trial, study)
    priors = [*study.prior.baseline.values(), *study.prior.effect.values()]
    np.testing.assert_allclose([c.mean for c in priors], plain.params, 1e-5)
    assert ([c.variance for c in priors] > plain.bse**2).all()
    steps = np.log(trial["steps_prev_30min"] + 0.5)
    assert study.features["steps_prev_30min"].sd == pytest.approx(steps.std(), rel=1e-5)
    assert "<figure" in report.read_text()


def test_a_fit_lets_go_of_its_table_without_the_collector(study):
    trial = as_trial(sample_trial(participants=4), study)
    held = weakref.ref(trial)
    gc.disable()
    try:
        least_squares(trial, study)
        del trial
        assert held() is None
    finally:
        gc.enable()
