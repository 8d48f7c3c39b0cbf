from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline, CubicSpline

from offline import as_trial, effect, sample_trial
from offline.inference.effect.formulas import parse
from stepcue.errors import StepcueError
from tests.offline.inference.effect.plain import textbook
from tests.offline.inference.trials import randomized

TRIAL = randomized(chances=(0.3, 0.6)).assign(place=lambda t: np.array(["home", "work", "gym"])[t.index % 3])
TRIAL["my.x"] = TRIAL["steps (30 min)"] = TRIAL["x"]
X, DAY, HOME, WORK = TRIAL["x"], TRIAL["day"], TRIAL["place"] == "home", TRIAL["place"] == "work"


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("~ day + I(day^2)", {"day": DAY, "I(day^2)": DAY**2}),
        ("~1", {}),
        ("Steps (30 min)", {"steps (30 min)": X}),
        ("my.x + np.log(`steps (30 min)` + 9)", {"my.x": X, "log(steps (30 min) + 9)": np.log(X + 9)}),
        ("as.factor(day > 9), I(place == 'Work')", {"factor(day > 9)[1]": DAY > 9, "I(place == 'Work')": WORK}),
        ("x:place", {"x:place[gym]": X * ~(HOME | WORK), "x:place[home]": X * HOME, "x:place[work]": X * WORK}),
        (
            "Place*x",
            {"place[home]": HOME, "place[work]": WORK, "x": X, "place[home]:x": HOME * X, "place[work]:x": WORK * X},
        ),
    ],
)
def test_a_formula_gives_the_columns_made_by_hand(formula, columns):
    result = effect(TRIAL, moderators=formula)
    assert list(result.effect.index) == ["intercept", *columns]
    np.testing.assert_allclose(result.effect, textbook(TRIAL, [], columns.values()), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "basis"),
    [
        ("poly(day, 2)", np.c_[DAY, DAY**2]),
        ("bs(day, df=4)", BSpline.design_matrix(DAY * 1.0, [0] * 4 + [19.5] + [39] * 4, 3).toarray()[:, 1:]),
        ("ns(day, 3)", CubicSpline([0, 13, 26, 39], np.eye(4), bc_type="natural")(DAY)[:, 1:]),
    ],
)
def test_a_curve_is_that_of_the_same_basis_from_scipy(formula, basis):
    expected = np.c_[np.ones(40), basis[:40]] @ textbook(TRIAL, [], basis.T)[:, 0]
    curve = effect(TRIAL, moderators=[formula]).at(pd.DataFrame({"day": range(40)}))
    np.testing.assert_allclose(curve["estimate"], expected, atol=1e-9)


def test_arithmetic_on_a_feature_that_hides_a_column_says_so(study):
    trial = sample_trial(participants=8, days=7)
    assert "temperature is the study's feature" in str(effect(trial, study, controls="I(temperature > 1)"))
    with pytest.raises(StepcueError, match=r"undefined.*temperature is the study's feature"):
        effect(trial, study, controls="log(temperature + 0.5)")


def test_numbers_that_are_declared_a_category():
    trial = as_trial(TRIAL.assign(slot=TRIAL.index % 3 + 1), categories=["slot"])
    result = effect(trial, moderators="slot")
    assert list(result.effect.index) == ["intercept", "slot[2]", "slot[3]"]
    np.testing.assert_allclose(result.effect, textbook(trial, [], [trial["slot"] == 2, trial["slot"] == 3]))


def test_contrasts_and_values_of_moderators():
    contrasts = ["place[work] - place[home]", "intercept + 20*day + place[work]"]
    result = effect(TRIAL, moderators="place,day", contrasts=contrasts)
    recoded = textbook(TRIAL, [], [~HOME & ~WORK, WORK, DAY]), textbook(TRIAL, [], [~HOME & ~WORK, HOME, DAY - 20])
    np.testing.assert_allclose(result.differences.contrasts, [recoded[0][2], recoded[1][0]], rtol=1e-7)
    for values in ({"place": ["work"], "day": 20}, {"place[work]": [1], "place[home]": 0, "day": 20}):
        np.testing.assert_allclose(result.at(pd.DataFrame(values)), recoded[1][:1], rtol=1e-7)
    for wrong, message in {"day * day": "not a sum", "day + 1": "not a sum", "place[car]": "expected"}.items():
        with pytest.raises(StepcueError, match=message):
            effect(TRIAL, moderators="place,day", contrasts=[wrong])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("I(open('ran', 'w'))", "may hold only"),
        ("x + {open('ran', 'w')}", "may hold only"),
        ("I(x.sum())", "may hold only"),
        ("I([x for x in x])", "cannot use"),
        ("bs(x, df=open('ran', 'w'))", "from 3 to 20"),
        ("I(x + 9^9^9)", "infinite or undefined"),
        ("log(day)", "infinite or undefined at 30"),
        ("day^2", r"I\(x\^2\)"),
        ("outcome ~ day", "right-hand side"),
        ("0 + day", "intercept"),
        ("day + (x", "brackets"),
        ("*".join("abcdefghijklmnopqrst"), "more than 200 terms"),
        ("x:action", "not known before"),
        ("log(place)", "place is a category"),
        ("I(place == 'car')", "never 'car'"),
        ("C(x)", "1,200 levels"),
    ],
)
def test_a_formula_that_is_refused(formula, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StepcueError, match=message):
        effect(TRIAL, controls=[formula])
    assert not list(tmp_path.iterdir())


@given(st.lists(st.sampled_from([*"x1+-*/:^(),~|.`'{}[]= ", "I(", "bs(", "%in%", "df="]), max_size=12))
def test_any_text_is_read_or_refused(pieces):
    with suppress(StepcueError):
        assert all(factor.variables for term in parse("".join(pieces)) for factor in term)
