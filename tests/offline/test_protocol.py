import pytest

from offline import explain
from policy import revise_study, write_study
from policy.study_file import SHIPPED, shipped_study
from tests.policy.designs import two_nudges


def said(study):
    return " ".join(str(explain(study)).split())


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_study_sends_within_its_limits(name):
    study = shipped_study(name)
    for component, found in explain(study).components.items():
        points = 0.8 * study.components[component].slots_per_day
        for sends in found["sends_per_day"].values():
            assert found["least_probability"] - 1e-9 <= sends / points <= found["greatest_probability"] + 1e-9
        assert found["sends_per_day"].get("later_if_sends_help", 1) > found["sends_per_day"].get(
            "later_if_sends_harm", 0
        )


def test_a_warm_up_sets_the_first_week():
    walk, sitting = (part["sends_per_day"] for part in explain(shipped_study("heartsteps-v2")).components.values())
    assert (walk["first_week"], sitting["later"]) == pytest.approx((5 * 0.8 * 0.25, 5 * 0.8 * 0.2))


def test_a_cap_lowers_the_sends_as_arithmetic_says():
    study = revise_study(shipped_study("plain"), slots_per_day=3, policy={"cap": {"per_day": 1}})
    assert explain(study).components["main"]["sends_per_day"]["later"] == pytest.approx(1 - 0.6**3, abs=0.05)


def test_the_protocol_names_every_part(cli, tmp_path):
    write_study(two_nudges(), tmp_path / "study.toml")
    text = " ".join(cli("explain", tmp_path / "study.toml").split())
    for words in (
        "2 in 4 to adaptive",
        "The control arm is sent nothing",
        "Component diary: - Twice a day",
        "never below 10% or above 80%",
        "first 1 day the chance is 25%",
        "at most 2 sends a day",
        "30% for standard and 20% for new",
        "randomized at 30% after the warm-up and under the same cap",
    ):
        assert words in text
    assert "does not pool" not in text
    assert "needs a cohort to learn from, and this study does not pool" in said(two_nudges("drifting"))


def test_a_mistake_is_named(cli, tmp_path):
    (tmp_path / "study.toml").write_text('name = "x"\nslots_per_day = 0')
    assert "study.toml: slots_per_day:" in cli("explain", tmp_path / "study.toml", fails=True)
