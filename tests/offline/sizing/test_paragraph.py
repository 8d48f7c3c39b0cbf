"""The paragraph for a grant describes the design that was simulated."""

import offline
from policy import load_study

STUDY = """
name = "two"
arms = { own = { share = 2 }, control = { share = 1, probability = 0 } }
[components.walk]
slots_per_day = 3
outcome = { range = [0, 100] }
prior = { baseline.intercept = { mean = 50, variance = 1 }, effect.intercept = { mean = 0, variance = 1 } }
policy = { noise_variance = 4, clip = [0.2, 0.8], warm_up = { days = 2, probability = 0.25 }, cap = { per_day = 2 } }
[components.diary]
slots_per_day = 1
options = ["old", "new"]
outcome = { kind = "binary" }
policy.allocation = { rule = "fixed", probabilities = [0.3, 0.3] }
"""


def test_the_paragraph_has_the_components_own_design(tmp_path):
    (path := tmp_path / "study.toml").write_text(STUDY)
    small = {"days": 5, "participants": 30, "trials": 100}
    walk = offline.power(load_study(path), effect=0.2, **small).paragraph
    assert "control (a fixed probability of 0). In own, those who are available" in walk
    assert "adapts between 0.2 and 0.8, after 2 days at 0.25. A cap allows at most 2 sends a day." in walk
    assert "its component walk" in walk

    diary = offline.power(load_study(path), component="diary", rate=0.2, ratio=[1.2, 1.5], **small).paragraph
    assert "with a probability of 0.6." in diary and "its component diary" in diary
    assert "a ratio of 1.20 for old and 1.50 for new" in diary
