import csv
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offline.tables import workbooks
from offline.tables.features import feature_table, source_matrix
from offline.tables.trial import as_trial, participant_starts, read_trial, select_participants, write_trial
from policy import revise_study
from stepcue.errors import StepcueError

CLEAN = """\
participant,day,slot,available,probability,action,outcome,location,temperature
007,0,1,1,0.6,1,1311,home,-2.5
007,0,2,0,0,0,,work,
Zoë,3,5,1,0.125,0,12.5,,-1024
"""
EXPECTED = pd.DataFrame(
    {
        "participant": ["007", "007", "Zoë"],
        "day": [0, 0, 3],
        "slot": [1, 2, 5],
        "available": [1, 0, 1],
        "probability": [0.6, 0, 0.125],
        "action": [1, 0, 0],
        "outcome": [1311, np.nan, 12.5],
        "location": ["home", "work", None],
        "temperature": [-2.5, np.nan, np.nan],
    }
)
HEADER, *LINES = CLEAN.splitlines()
ROWS = list(csv.reader(io.StringIO(CLEAN)))
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "accents as marks of their own": CLEAN.replace("ë", "e\u0308"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1311", "1.311"),
    "thousands spaces": GERMAN.replace("1311", "1\u00a0311"),
    "thousands commas": CLEAN.replace("1311", '"1,311"'),
    "quoted decimal commas": "\n".join(",".join(f'"{c.replace(".", ",")}"' for c in row) for row in ROWS),
    "semicolons and points": CLEAN.replace(",", ";"),
    "separator line": f"sep=;\n{GERMAN}",
    "R": CLEAN.replace(",1,0.6,1", ",TRUE,0.6,TRUE").replace(",,", ",NA,"),
    "R's row names": "\n".join(f'"{number or ""}",{line}' for number, line in enumerate([HEADER, *LINES])),
    "R's write.table": "\n".join([HEADER, *(f"{number},{line}" for number, line in enumerate(LINES))]),
    "headers": "\n".join([HEADER.title().replace(",", " , "), *LINES]),
    "title": f"Our trial, wave 1\n\n# Exported: today\n{CLEAN}",
    "empty rows": "\n".join([HEADER, LINES[0], "", ",,,,,,,,", "  ", *LINES[1:], ",,,,,,,,"]),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", ", "),
    "any order": "\n".join([HEADER, *reversed(LINES)]),
    "typography": CLEAN.replace("-2.5", "−2.5").replace("home", "HOME").replace("1311", "1.311E+03"),
    "unavailable at the protocol's probability": CLEAN.replace("0,0,0,,", "0,0.6,,,"),
}


@pytest.fixture
def read(tmp_path, study):
    def read(content, study=study, **options):
        (tmp_path / "trial.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trial(tmp_path / "trial.csv", study, **options)

    return read


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(read, way):
    pd.testing.assert_frame_equal(read(SAVED[way]), EXPECTED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.6,1", "0.6,2", "trial.csv, line 2: action is 2; expected 0 or 1"),
        ("0.6,1", "0.6,", "line 2: action is empty"),
        ("0.6,1", "0,1", "line 2: action is 1; expected 0, since probability is 0"),
        ("0.125", "1", "line 4: action is 0; expected 1, since probability is 1"),
        ("0,0,0,,", "0,0.6,1,,", "line 3: action is 1; expected 0, since available is 0"),
        ("0.125", "60", "line 4: probability is 60; expected 0 to 1"),
        ("0.125", "NA", "line 4: probability is NA"),
        ("007,0,2", "007,0,1", "line 3: participant 007, day 0, slot 1 is also on line 2"),
        ("3,5", "3,6", "line 4: slot is 6; expected a whole number from 1 to 5"),
        ("3,5", "-1,5", "line 4: day is -1"),
        ("3,5", "1.5,5", "line 4: day is 1.5"),
        ("Zoë", " ", "line 4: participant is empty"),
        ("1311", "20001", "line 2: outcome is 20001; expected 0 to 20000"),
        ("1311", "inf", "line 2: outcome is inf; expected a finite number"),
        ("1311", "#DIV/0!", "line 2: outcome is #DIV/0!; expected a number"),
        ("12.5", '"12,5"', "line 4: outcome is 12,5; expected a number such as 1234.5"),
        ("-2.5", "75", "line 2: temperature is 75; expected -90 to 60"),
        ("work", "gym", "line 3: location is gym; expected one of home, work, other"),
        ("work,", "work,,", "line 3: expected 9 cells, as in the header, and found 10"),
        ("outcome", "steps", "has no column outcome; its columns are participant, day"),
        ("temperature", "action", "has 2 columns named action"),
        (CLEAN, HEADER, "no rows below its header"),
        (CLEAN, "", "is empty"),
    ],
)
def test_mistakes_are_named_by_line(read, old, new, message):
    with pytest.raises(StepcueError, match=message):
        read(CLEAN.replace(old, new))


def test_line_numbers_count_titles_gaps_and_cells_of_two_lines(read):
    lines = ["Title", "", f"{HEADER},note", f'{LINES[0]},"two\nlines"', "", ",,,,,,,,,", "# aside", "x,0,9,1,.5,0,,,,"]
    with pytest.raises(StepcueError, match="line 9: slot is 9"):
        read("\n".join(lines))


@pytest.mark.parametrize("rows", [3, 20_000])
def test_an_open_quote_swallows_no_rows(read, rows):
    lines = [f"{HEADER},note", f"{LINES[0]},ok", f'{LINES[1]},"oops', *(f"{n},0,1,1,.5,0,1,,,ok" for n in range(rows))]
    with pytest.raises(StepcueError, match=r"line 3: .*quotation mark"):
        read("\n".join(lines))


def test_a_number_that_could_be_read_two_ways_is_refused(read):
    with pytest.raises(StepcueError, match=r"line 2: outcome is 1\.311; .* could be either"):
        read("participant;day;slot;probability;action;outcome\n1;0;1;1;1;1.311\n")


def test_other_peoples_headers(read):
    theirs = "User ID,participant,day,slot,probability,action,outcome\n10.0,x,0,1,.5,1,2\n2.0,y,0,1,.5,0,3\n"
    trial = read(theirs, columns={"participant": "user_id"})
    assert trial[["participant", "available", "outcome"]].to_numpy().tolist() == [["2", 1, 3], ["10", 1, 2]]
    with pytest.raises(StepcueError, match="no column uid"):
        read(theirs, columns={"participant": "uid"})


def test_other_columns_are_kept_and_never_refused(read):
    lines = [f"{HEADER},age,site,mixed", f"{LINES[0]},40,01,1", f"{LINES[1]},NA,02,2", f"{LINES[2]},1.5,03,?"]
    trial = read("\n".join(lines))
    assert trial["age"].fillna(-1).tolist() == [40, -1, 1.5]
    assert (trial["site"].tolist(), trial["mixed"].tolist()) == (["01", "02", "03"], ["1", "2", "?"])


def test_other_columns_do_not_choose_the_decimal_mark(read):
    lines = [f"{HEADER},a,b", *(f'{line},"1,{n}","2,{n}"' for n, line in enumerate(LINES))]
    pd.testing.assert_frame_equal(read("\n".join(lines))[EXPECTED.columns], EXPECTED)


def test_levels_that_look_like_numbers_or_gaps(read, study):
    inputs = {"dose": {"levels": ["1", "None", "-"], "missing": [9]}, "pulse": {"range": [0, 200], "missing": ["off"]}}
    lines = [f"{HEADER},dose,pulse", f"{LINES[0]},1.0,off", f"{LINES[1]},none,60", f"{LINES[2]},9,"]
    trial = read("\n".join(lines), revise_study(study, inputs=inputs))
    assert trial["dose"].fillna("?").tolist() == ["1", "None", "?"]
    assert trial["pulse"].fillna(0).tolist() == [0, 60, 0]


def test_a_workbook_with_notes_a_title_and_a_margin(tmp_path, study):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Data")
    for row in [["Our trial"], [], list(EXPECTED), *EXPECTED.astype(object).where(EXPECTED.notna(), None).to_numpy()]:
        sheet.append([None, *row])
    sheet["E4"] = True
    book.save(tmp_path / "trial.xlsx")
    pd.testing.assert_frame_equal(read_trial(tmp_path / "trial.xlsx", study), EXPECTED)
    sheet["H6"] = "#DIV/0!"
    book.save(tmp_path / "trial.xlsx")
    with pytest.raises(StepcueError, match="row 6: outcome is #DIV/0!"):
        read_trial(tmp_path / "trial.xlsx")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(StepcueError, match=name):
        read_trial(tmp_path / name)


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 2000)
    with pytest.raises(StepcueError, match="unpacks to over"):
        read_trial(tmp_path / "t.xlsx")


IDS = st.text("ab07=+@'\",;#é中 -", min_size=1, max_size=5).filter(lambda text: text == text.strip())


@given(
    st.dictionaries(IDS, st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1, max_size=4),
    st.sampled_from(["csv", "tsv", "parquet", "xlsx"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, outcomes, ending):
    trial = pd.DataFrame({"participant": list(outcomes), "outcome": list(outcomes.values())})
    path = tmp_path_factory.getbasetemp() / f"again.{ending}"
    write_trial(trial.assign(day=0, slot=1, probability=3 / 7, action=1), path)
    back = read_trial(path).set_index("participant")
    assert back["outcome"].to_dict() == pytest.approx(outcomes, rel=1e-15, abs=0, nan_ok=True)


def test_a_frame_from_python_is_checked_and_left_alone(study):
    frame = EXPECTED.iloc[::-1].astype({"available": bool, "day": float, "location": "category", "outcome": "Float64"})
    before = frame.copy()
    pd.testing.assert_frame_equal(as_trial(frame, study), EXPECTED)
    pd.testing.assert_frame_equal(frame, before)
    assert as_trial(EXPECTED.assign(age=1).convert_dtypes(dtype_backend="pyarrow"))["age"].sum() == 3
    with pytest.raises(StepcueError, match=r"trial, row 2: slot is -1; .* \(2 more rows like it\)"):
        as_trial(frame.assign(slot=-1))
    with pytest.raises(StepcueError, match="expected a DataFrame"):
        as_trial("trial.csv")


def test_choosing_participants():
    assert participant_starts(EXPECTED).tolist() == [0, 2, 3]
    assert select_participants(EXPECTED, ["Zoë"])["day"].to_dict() == {0: 3}
    with pytest.raises(StepcueError, match="no participant 7; its ids are 007, Zoë"):
        select_participants(EXPECTED, [7])


def test_features(study):
    features = feature_table(EXPECTED, study, ["intercept", "work_location", "temperature"])
    np.testing.assert_allclose(features["work_location"], [-0.126992 / 0.332992, 0.873008 / 0.332992, 0])
    np.testing.assert_allclose(features["temperature"], [(-2.5 - 12.966895) / 10.418142, 0, 0])
    with pytest.raises(StepcueError, match="no column steps_prev_30min"):
        source_matrix(EXPECTED, study)
