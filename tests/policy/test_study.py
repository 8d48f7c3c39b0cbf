import pytest

from policy import format_study, load_study, parse_study, revise_study, write_study
from policy.study_file import shipped_study_text
from stepcue.errors import StepcueError


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("gamma = 1.0", "gamma = 1.5", "policy.gamma: .* less than or equal to 1"),
        ("gamma = 1.0", "gama = 1.0", "policy.gama: unknown key"),
        ("gamma = 1.0", "gamma = nan", "policy.gamma"),
        ("gamma = 1.0", "gamma = true", "policy.gamma"),
        ("gamma = 1.0", "gamma = 0.9\npooling = true", "policy: pooling needs gamma = 1"),
        ("gamma = 1.0", "gamma = 0,9", "not valid TOML.*line"),
        ("[0.1, 0.8]", "[0.8, 0.1]", "policy.clip: .* backwards"),
        ("[0.1, 0.8]", "[0.0, 0.8]", "policy.clip.0: .* greater than 0"),
        ("noise_variance = 7.35", "", "policy.noise_variance: Field required"),
        ("window = 35", "window = 0", "policy.dosage.window"),
        ('equals = "work"', 'equals = "office"', "features.work_location: .* home, work, other"),
        ('input = "temperature"', 'input = "heat"', "features.temperature: input is 'heat'"),
        ('input = "temperature"', 'input = "temperature", transform = "log"', "features.temperature: transform log"),
        ("sd = 10.418142", "sd = 0", "features.temperature.sd"),
        ("temperature = { mean", "heat = { mean", "prior.baseline.heat: expected one of"),
        ("[inputs]", "[inputs]\nAction = { range = [0, 1] }", "inputs.Action: the trial table already has"),
        ("[inputs]", "[inputs]\nmood = {}", "inputs.mood: expected either range or levels"),
        ("range = [0, 20000]\n", "range = [-1, 20000]\n", "outcome: transform log"),
        ("gamma = 1.0", "gamma = " + "[" * 5000, "nested|not valid TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_by_key(right, wrong, message):
    assert right in shipped_study_text()
    with pytest.raises(StepcueError, match=message):
        parse_study(shipped_study_text().replace(right, wrong))


def test_a_written_study_reads_back_the_same(study, tmp_path):
    study = revise_study(study, name='"quoted"\nnamé', policy={"dosage": None, "gamma": 1 / 3})
    write_study(study, tmp_path / "study.toml")
    assert load_study(tmp_path / "study.toml") == study


def test_comments_and_spelling_do_not_change_the_formatted_text(study):
    respelled = shipped_study_text().replace("gamma = 1.0", "gamma = 1  # no drift")
    assert format_study(parse_study(respelled)) == format_study(study)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_is_read(study, tmp_path, encoding):
    text = shipped_study_text().replace('"heartsteps"', '"café"')
    (tmp_path / "study.toml").write_text(text, encoding=encoding, newline="\r\n")
    assert load_study(tmp_path / "study.toml") == revise_study(study, name="café")


def test_a_huge_file_is_refused(tmp_path):
    (tmp_path / "study.toml").write_text("#" * 2_000_000)
    with pytest.raises(StepcueError, match="over 1 MB"):
        load_study(tmp_path / "study.toml")


def test_the_fallback_probability_stays_within_the_clip_limits(study):
    assert study.policy.clipped_fallback_probability == 0.3
    assert revise_study(study, policy={"clip": (0.4, 0.6)}).policy.clipped_fallback_probability == 0.4
