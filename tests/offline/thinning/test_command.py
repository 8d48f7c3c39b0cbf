import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from offline import thin
from offline.thinning import discrepancy, summary
from tests.offline.thinning.plain import normal, plain_mmd

POINTS = normal(400, 2).round(6)
DRAWS = pd.DataFrame(POINTS, columns=["mu", "tau"])


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Save a table, or text, as draws.csv, and thin it to kept.csv."""
    monkeypatch.chdir(tmp_path)

    def run(table, *options, fails=False):
        (tmp_path / "draws.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        result = cli("thin", "draws.csv", "--out", "kept.csv", *options, fails=fails)
        assert (tmp_path / "kept.csv").exists() != fails
        return result

    return run


def test_writes_the_rows_and_reports_both_mmds(run):
    result = run(DRAWS, "--json", "--seed", 5)
    bandwidth, rows = np.median(pdist(POINTS)), thin(POINTS, seed=5)
    assert result["indices"] == rows.tolist()
    assert (pd.read_csv("kept.csv").to_numpy() == POINTS[rows]).all()
    assert (result["rows"], result["size"], result["mmd_estimated"]) == (400, 20, False)
    assert result["mmd"] == pytest.approx(plain_mmd(POINTS, POINTS[rows], bandwidth))
    assert result["standard_mmd"] == pytest.approx(plain_mmd(POINTS, POINTS[19::20], bandwidth))


def test_options_reach_the_kernel(run):
    result = run(DRAWS, "--json", "--size", 9, "--kernel", "imq", "--bandwidth", 0.5)
    assert result["indices"] == thin(POINTS, 9, kernel="imq", bandwidth=0.5).tolist()
    assert result["mmd"] == pytest.approx(plain_mmd(POINTS, POINTS[result["indices"]], 0.5, "imq"))


def test_labels_are_carried_along_but_not_compared(run):
    labels = {
        ".chain": np.arange(400) // 100,
        "lp__": normal(400),
        "X": range(400),
        "id": "007",
        "site": "a",
        "e": None,
    }
    result = run(DRAWS.assign(**labels), "--json")
    assert result["indices"] == thin(POINTS).tolist()
    assert list(result["left_out"].values()) == ["bookkeeping", "bookkeeping", "row numbers", "text", "text", "empty"]
    kept = pd.read_csv("kept.csv", dtype={"id": str})
    assert list(kept) == ["mu", "tau", *labels]
    assert kept["X"].tolist() == result["indices"]
    assert set(kept["id"]) == {"007"}


def test_columns_can_be_named(run):
    table = DRAWS.assign(draw=normal(400, seed=1).round(6))
    assert run(table, "--json", "--only", "MU,draw")["indices"] == thin(table[["mu", "draw"]]).tolist()
    assert run(table, "--json", "--ignore", "mu")["indices"] == thin(table["tau"]).tolist()


def test_a_lone_column_of_counts_is_data(run):
    assert run(pd.DataFrame({"x": range(101)}), "--json", "--size", 1)["indices"] == [50]


def test_standardizing_gives_a_narrow_column_its_say(run):
    table = (DRAWS * [1000, 1]).assign(constant=0.1)
    assert "times as much as tau" in run(table)
    result = run(table, "--json", "--standardize", "--bandwidth", 1)
    scaled = POINTS / POINTS.std(axis=0)
    assert result["mmd"] == pytest.approx(plain_mmd(scaled, scaled[result["indices"]], 1))
    assert result["mmd"] < result["standard_mmd"] / 3
    assert pd.read_csv("kept.csv")["mu"].std() > 500


def test_a_spreadsheets_file_gives_the_same_result(run):
    saved, clean = run("Draws\n\n" + DRAWS.to_csv(sep=";", decimal=","), "--json"), run(DRAWS, "--json")
    assert saved | {"provenance": None} == clean | {"provenance": None}


def test_says_when_the_mmd_is_estimated_or_left_out(run, monkeypatch):
    monkeypatch.setattr(discrepancy, "ALWAYS_EXACT", 300)
    assert "an MMD of about" in run(DRAWS, "--size", 10)
    monkeypatch.setattr(summary, "MAX_PAIRS", 1000)
    assert run(DRAWS, "--json")["mmd"] is None
    assert run(DRAWS, "--json", "--exact-mmd")["mmd"] > 0


@pytest.mark.parametrize("columns", [["mu"], ["mu", "tau"]])
def test_the_report_has_a_picture_of_each_method(run, tmp_path, columns):
    run(DRAWS[columns], "--report", "thin.html")
    assert (tmp_path / "thin.html").read_text().count("<figure") == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n3,NA\n5,6\n", [], "line 3: b is NA; expected a number"),
        ("a,b\n1,2\n3,4\n5,\n", [], "line 4: b is empty"),
        ("a,b\n1,2\n3,4o\n5,6\n", [], "line 3: b is 4o"),
        ("a,b\n1,(2)\n3,(4)\n5,6\n", [], "line 2: b is (2)"),
        ("a,b\n1,2\n3,Inf\n5,6\n", [], "line 3: b is Inf"),
        ("a,b\nx,\ny,\n", [], "no column of numbers to compare; left out: a (text); b (empty)"),
        ("a,b\n1,x\n3,y\n", ["--only", "b"], "line 2: b is x"),
        ("a,b\n1,2\n3,4\n", ["--ignore", "c"], "has no column c"),
        ("a,b\n1,2\n3,4\n", ["--size", 3], "size is 3; expected a whole number from 1 to 2"),
        ("a,b\n1,2\n3,4\n", ["--bandwidth", -1], "bandwidth is -1"),
        ("a,b\n1,2\n3,4\n", ["--out", "draws.csv"], "is also an input"),
    ],
)
def test_refuses_bad_input_and_writes_nothing(run, text, options, message):
    assert message in run(text, *options, fails=True)


def stan(settings, warm_up, header="mu,tau", marked=True):
    """A file as CmdStan lays it out. The mass matrix is a comment that is as wide as a row."""
    width = header.count(",") + 1
    rows = [",".join(map(str, row[:width])) for row in POINTS]
    adapted = ["# Adaptation terminated", "# Step size = 0.8", f"# {', '.join(['1.02'] * width)}"] * marked
    comments = [f"#     {setting}" for setting in ("model = toy", *settings)]
    return "\n".join([*comments, header, *[rows[0].replace(".", "9.")] * warm_up, *adapted, *rows, "# ", "#  Elapsed"])


@pytest.mark.parametrize(
    ("settings", "warm_up", "marked"),
    [
        (["num_warmup = 50", "save_warmup = 0 (Default)"], 0, True),
        (["num_warmup = 50", "save_warmup = 1"], 50, True),
        (["num_warmup = 50", "save_warmup = true", "thin = 4"], 13, False),
    ],
)
def test_stans_warm_up_is_left_out(run, settings, warm_up, marked):
    result = run(stan(settings, warm_up, marked=marked), "--json")
    assert (result["rows"], result["warm_up"]) == (400, warm_up)
    assert result["indices"] == (thin(POINTS) + warm_up).tolist()


def test_stans_comments_are_no_rows_of_a_single_column(run):
    assert run(stan([], 0, "y_rep"), "--json")["indices"] == thin(POINTS[:, 0]).tolist()


def test_a_column_that_is_not_compared_may_hold_anything(run):
    table = DRAWS.assign(odds=[-np.inf, *range(399)], note=["oops", *range(399)])
    assert run(table, "--json", "--only", "mu,tau")["indices"] == thin(POINTS).tolist()


def test_the_warm_up_is_found_under_a_title_and_with_other_line_ends(run):
    text = f"Chain 1\n\n{stan(['save_warmup = 1'], 50)}".replace("\n", "\r")
    assert run(text, "--json")["warm_up"] == 50
