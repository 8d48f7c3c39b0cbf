import pytest

from policy import format_study, load_study, parse_study, revise_study, write_study
from policy.study_file import SHIPPED, shipped_study, shipped_study_text, study_from_keys, study_keys
from stepcue.errors import StepcueError
from tests.policy.designs import POLICIES, TWO_NUDGES, two_nudges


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


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('["stress", "active"]', '["stress", "stressed_and_active"]', "features.stressed_and_active.product: .*circle"),
        ('{ input = "stress", mean', '{ product = ["active", "stressed_and_active"], mean', "product: .*circle"),
        ('["stress", "active"]', '["stress", "calm"]', "features.stressed_and_active.product: .*no feature 'calm'"),
        ('["stress", "active"]', '["stress", "active"], above = 1', "features.stressed_and_active: a product"),
        ("above = 500", 'above = 500, transform = "log"', "features.active.above"),
        ('["walk", "diary"], decay = 0.95', '["walk", "dairy"]', "history.burden.components: .*walk, diary.*dairy"),
        ('of = "stress"', 'of = "mood"', "history.usual_stress.of: expected one of sent, outcome, stress"),
        ("decay = 0.95", "decay = 1.05", "history.burden.decay"),
        ("sending = { of", "Stress = { of", "history.Stress: the trial table already has"),
        ("[inputs]", "[inputs]\narm = { range = [0, 1] }", "inputs.arm: the trial table already has"),
        ("[inputs]", "[inputs]\nprobability_tip = { range = [0, 1] }", "inputs.probability_tip"),
        (
            "pooling = true",
            'allocation = { rule = "ramp", between = [0.9, 0.5] }',
            "walk.policy.allocation.between: .*back",
        ),
        ("pooling = true", 'allocation = { rule = "ramp", between = [0.5, 0.5] }', "allocation.between: .*no length"),
        (
            "pooling = true",
            'allocation = { rule = "smooth", centre = 0 }',
            "allocation.steepness: the smooth rule needs",
        ),
        ("pooling = true", 'allocation = { rule = "clip", centre = 0 }', "allocation.centre: it belongs to the smooth"),
        ("pooling = true", 'allocation = { rule = "greedy" }', "allocation.rule: .*'clip', 'ramp'"),
        (
            "pooling = true",
            'allocation = { rule = "budget", per_day = 1, remaining = "stress" }',
            "policy.long_run: it would",
        ),
        ("long_run = {", 'allocation = { rule = "budget", per_day = 9, remaining = "stress" } #', "allocation.per_day"),
        ("long_run = {", 'allocation = { rule = "budget", per_day = 1, remaining = "left" } #', "allocation.remaining"),
        ("pooling = true", 'pooling = "partial"', 'walk.policy.pooling: .*true, false or "full"'),
        ("pooling = true", 'pooling = "full"\ngamma = 0.9', "pooling needs gamma = 1"),
        ("pooling = true", "option_floor = 0.4", "walk.policy.option_floor: 3 options cannot"),
        ("pooling = true", "probability_terms = true\naction_centering = false", "policy.probability_terms"),
        ("pooling = true", "cost = { tired = 1 }", "walk.policy.cost.tired"),
        ("pooling = true", "fallback_days = 71", "policy.fallback_days"),
        ("per_day = 2, gap = 1", "gap = 0", "policy.cap: expected per_day"),
        ('feature = "burden"', 'feature = "sending"', "long_run.feature: sending must be a history that sums"),
        ('feature = "burden"', 'feature = "stress"', "long_run.feature: .*no baseline term"),
        ('["walk", "diary"], decay = 0.95', '["diary"], decay = 0.95', "long_run.feature: .*this component's sends"),
        ("noise_variance = 2", "", "components.walk.policy.noise_variance: Field required"),
        ("clip = [0.1, 0.8]", "", "components.walk.policy.clip: Field required"),
        ("[0.3, 0.2]", "[0.3]", "components.diary.policy.allocation.probabilities: there are 1; expected 2"),
        ("[0.3, 0.2]", "[0.3, 0.7]", "allocation.probabilities: they add up to 1"),
        ("[0.3, 0.2] }", "[0.3, 0.2] }\npolicy.pooling = true", "diary.policy.pooling: it would do nothing"),
        ("[0.3, 0.2] }", "[0.3, 0.2] }\npolicy.clip = [0.1, 0.4]", "diary.policy.clip: .*outside"),
        ('"standard", "new"', '"standard", "Standard"', "diary.options: .*twice"),
        ('"standard", "new"', '"standard", "none"', "diary.options: sending nothing"),
        ("options.praise.intercept", "options.scorn.intercept", "prior.options.scorn: expected one of tip"),
        ("options.praise.intercept", "options.praise.sending", "prior.options.praise.sending: .*no effect term"),
        ('kind = "binary"', 'kind = "binary", transform = "log"', "diary.outcome.transform"),
        ('name = "two-nudges"', 'name = "x"\nslots_per_day = 5', r"slots_per_day: .*under each \[components.NAME\]"),
        ("probability = 0.5", "probability = 1.0", "arms.uniform.probability"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_in_a_design_is_named_by_key(right, wrong, message):
    assert right in TWO_NUDGES
    with pytest.raises(StepcueError, match=message):
        parse_study(TWO_NUDGES.replace(right, wrong))


@pytest.mark.parametrize("name", [*SHIPPED, *POLICIES])
def test_every_design_reads_back_the_same(name):
    study = shipped_study(name) if name in SHIPPED else two_nudges(name)
    assert parse_study(format_study(study)) == study == study_from_keys(study_keys(study), "JSON")
    assert format_study(parse_study(format_study(study))) == format_study(study)


def test_a_revision_changes_only_the_component_in_view():
    study = two_nudges()
    revised = revise_study(study.focus("diary"), policy={"allocation": {"rule": "fixed", "probabilities": [0.1, 0.1]}})
    assert (revised.component, revised.slots_per_day, revised.policy.clip) == ("diary", 2, (0.2, 0.2))
    assert parse_study(format_study(revised)).components["walk"] == study.components["walk"]
    with pytest.raises(StepcueError, match="no component 'run'; expected one of walk, diary"):
        study.focus("run")


def test_a_new_columns_name_is_free_in_a_study_without_that_column():
    inputs = "[inputs]\n" + "".join(f"{name} = {{ range = [0, 1] }}\n" for name in ("arm", "option", "component"))
    assert "arm" in parse_study(shipped_study_text().replace("[inputs]\n", inputs)).inputs


@pytest.mark.parametrize("name", SHIPPED)
def test_init_writes_each_shipped_study(name, cli, tmp_path):
    cli("init", tmp_path / "study.toml", "--from", name.upper())
    assert load_study(tmp_path / "study.toml").name == name


def test_labels_name_things_and_change_no_trial():
    study, bare = shipped_study("oralytics"), shipped_study("oralytics").unlabelled()
    assert study.label("prompted_needlessly") == "mean brushing above 111 × mean sent above 0.5"
    assert (study.label("outcome"), bare.label("outcome"), bare.sends) == ("good brushing", "outcome", "suggestion")
    assert not {"label", "unit", "sends"} & set(format_study(bare).split())
    assert bare.policy == study.policy
