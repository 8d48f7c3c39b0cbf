import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
import xlsxwriter
from rdata.conversion import to_r

from offline import read_trial, sample_trial
from offline.tables import workbooks
from offline.tables.description import describe
from stepcue.errors import StepcueError

R_NAMES = {
    "participant": "userid",
    "day": "day_in_study",
    "available": "avail",
    "probability": "rand_prob",
    "action": "intervention",
}
SMALL = pd.DataFrame({"id": [1.0, 1, 2], "day": [0.0, 1, 0], "prob": 0.5, "A": [1.0, 0, 1], "Y": [3.0, 4, 5]})
WRITERS = {
    "rds": lambda frame, path: rdata.write_rds(path, frame),
    "rda": lambda frame, path: rdata.write_rda(path, {"notes": "wave 1", "codes": SMALL[["id"]], "mrt": frame}),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "sas7bdat": pyreadstat.write_sas7bdat,
}


def saved(frame, path, **options):
    texts = frame.select_dtypes("str")
    WRITERS[path.suffix[1:]](frame.astype(dict.fromkeys(texts, object)), path, **options)
    return path


@pytest.mark.parametrize("ending", WRITERS)
def test_each_format_gives_the_table_back(tmp_path, study, ending):
    trial = sample_trial(participants=3, days=2)
    back = read_trial(saved(trial.rename(columns=R_NAMES), tmp_path / f"t.{ending}"), study)
    pd.testing.assert_frame_equal(back, trial)
    assert "userid for participant, day_in_study for day, avail for available" in describe(back).notes[-1]


@pytest.mark.parametrize("ending", [*WRITERS, "dates"])
def test_heartsteps_as_others_save_it_gives_the_published_effect(cli, data, tmp_path, ending):
    table = pd.read_csv(data / "any.csv")
    if ending == "dates":
        dates = pd.Timestamp("2015-07-22") + pd.to_timedelta(table.pop("day") + 3 * table["participant"], "D")
        table.assign(date=dates, slot=table["slot"] - 1).to_csv(path := tmp_path / "any.csv", index=False)
    else:
        path = saved(table.rename(columns=R_NAMES), tmp_path / f"any.{ending}")
    cli("init", tmp_path / "study.toml")
    result = cli("effect", path, "--study", tmp_path / "study.toml", "--control", "steps_prev_30min", "--json")
    assert round(result["effect"]["intercept"]["estimate"], 4) == 0.1312


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_labels_and_missing_codes(tmp_path, study, ending):
    frame = SMALL.assign(A=[2.0, 1, 2], Y=[3.0, -99, 5], location=[2.0, 1, 3], site=[10.0, 2, 10], mood=[1.0, 3, 5])
    words = {
        "A": {1: "No", 2: "Yes"},
        "Y": {-99: "Refused"},
        "location": {1: "Home", 2: "Work", 3: "Other"},
        "site": {2: "York", 10: "Bath"},
        "mood": {1: "Low", 5: "High"},
    }
    path = saved(frame, tmp_path / f"t.{ending}", variable_value_labels=words, column_labels={"Y": "Steps taken"})
    trial = read_trial(path, study)
    assert trial["action"].tolist() == [1, 0, 1]
    assert trial["outcome"].fillna(0).tolist() == [3, 0, 5]
    assert trial["location"].tolist() == ["work", "home", "other"]
    assert (trial["site"].tolist(), list(trial["site"].cat.categories)) == (["Bath", "York", "Bath"], ["York", "Bath"])
    assert trial["mood"].tolist() == [1, 3, 5]
    assert describe(trial).labels == {"outcome": "Steps taken"}
    assert "In Y, -99 (Refused) was taken for a missing value." in describe(trial).notes


def test_codes_that_the_file_declares_missing(tmp_path):
    spss = saved(SMALL.assign(Y=[3.0, 77, 5]), tmp_path / "t.sav", missing_ranges={"Y": [77]})
    stata = saved(SMALL.assign(Y=[3.0, 77, 5]), tmp_path / "t.dta")
    stata.write_bytes(stata.read_bytes().replace(np.float64(77).tobytes(), bytes.fromhex("000000000001e07f")))  # .a
    for path in (spss, stata):
        assert read_trial(path)["outcome"].isna().tolist() == [False, True, False]


def test_a_sas_catalog_that_cannot_be_read_costs_only_the_labels(tmp_path):
    (tmp_path / "formats.sas7bcat").write_bytes(bytes(2000))
    trial = read_trial(saved(SMALL, tmp_path / "t.sas7bdat"))
    assert (len(trial), "formats.sas7bcat could not be read" in describe(trial).notes[0]) == (3, True)


@pytest.mark.parametrize("packing", ["gzip", "bzip2", "xz", None])
def test_an_r_file_is_read_however_it_is_packed_unless_it_unpacks_to_too_much(tmp_path, monkeypatch, packing):
    rdata.write_rds(path := tmp_path / "t.rds", SMALL, compression=packing)
    assert read_trial(path).outcome.tolist() == [3, 4, 5]
    path.write_bytes(gzip.compress(path.read_bytes()))
    monkeypatch.setattr(workbooks, "MAX_BYTES", 100)
    with pytest.raises(StepcueError, match="unpacks to over"):
        read_trial(path)


def r_object(value, attributes=None):
    """The library writes no attributes of its own accord. A new converter each time leaves no references to mend."""
    made = value if isinstance(value, rdata.parser.RObject) else to_r.convert_python_to_r_object(value)
    if attributes:
        symbols = (to_r.ConverterFromPythonToR().convert_to_r_sym(name) for name in attributes)
        made.attributes = to_r.build_r_list(list(zip(symbols, map(r_object, attributes.values()), strict=True)))
        made.info.attributes, made.info.object = True, "class" in attributes
    return made


def test_r_keeps_dates_factors_and_labels_in_attributes(tmp_path):
    wards = r_object(np.array([1.0, 2]), {"names": np.array(["N", "S"])})
    columns = {name: r_object(values.to_numpy()) for name, values in SMALL.items()} | {
        "day": r_object(np.array([19_000.0, 19_002, 19_005]), {"class": "Date"}),
        "prob": r_object(np.full(3, 0.5), {"names": np.array(["1", "2", "3"])}),
        "Y": r_object(np.array([3.0, 77, 5]), {"label": "Steps taken", "na_values": 77.0}),
        "site": r_object(
            np.ma.masked_equal(np.int32([1, 0, 2]), 0), {"class": "factor", "levels": np.array(["b", "a"])}
        ),
        "ward": r_object(np.array([1.0, 2, 1]), {"class": "haven_labelled", "labels": wards}),
        "at": r_object(np.array([0.0, 1e9, 2e9]), {"class": "POSIXct", "tzone": "Asia/Tokyo"}),
        "scaled": r_object(np.array([[-1.0], [0], [1]])),
    }
    stored = rdata.conversion.convert_python_to_r_data([0] * len(columns))
    stored.object.value[:] = columns.values()
    r_object(stored.object, {"names": np.array(list(columns)), "class": np.array(["tbl_df", "data.frame"])})
    rdata.unparser.unparse_file(tmp_path / "t.rds", stored)

    trial = read_trial(tmp_path / "t.rds")
    assert (trial["day"].tolist(), str(trial["date"][0].date())) == ([0, 2, 0], "2022-01-08")
    assert trial["outcome"].isna().tolist() == [False, True, False]
    assert (trial["site"].cat.codes.tolist(), trial["ward"].tolist()) == ([0, -1, 1], ["N", "S", "N"])
    assert (trial["at"][0].hour, describe(trial).labels) == (9, {"outcome": "Steps taken"})
    assert trial["scaled"].tolist() == [-1, 0, 1]


def test_an_r_file_without_one_clear_table(tmp_path):
    rdata.write_rda(tmp_path / "two.rda", {"first": SMALL, "second": SMALL})
    rdata.write_rds(tmp_path / "none.rds", np.arange(3.0))
    for name, message in (("two.rda", "holds the data frames first, second"), ("none.rds", "holds no data frame")):
        with pytest.raises(StepcueError, match=message):
            read_trial(tmp_path / name)


@pytest.mark.parametrize("ending", [*WRITERS, "por", "RData"])
def test_a_damaged_file_is_named(tmp_path, ending):
    (tmp_path / f"t.{ending}").write_bytes(bytes(range(256)))
    with pytest.raises(StepcueError, match=f"cannot read .*t.{ending}"):
        read_trial(tmp_path / f"t.{ending}")


def workbook(path, program, column, value=None):
    """SMALL, with a formula in its second row. openpyxl stores no value for it, and XlsxWriter stores 0."""
    rows = [list(SMALL.assign(note=0)), *SMALL.assign(note=0).to_numpy().tolist()]
    place = rows[0].index(column)
    if program == "openpyxl":
        book, rows[2][place] = openpyxl.Workbook(), "=2*2"
        for sheet, content in ((book.active, [["Read me", "=1+1"]]), (book.create_sheet("Data"), rows)):
            for row in content:
                sheet.append(row)
        book.save(path)
    else:
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            sheet.write_formula(2, place, "=2*2", None, value or 0)
    return path


@pytest.mark.parametrize("program", ["openpyxl", "xlsxwriter"])
def test_a_formula_that_was_never_calculated_is_no_missing_value(tmp_path, program):
    with pytest.raises(StepcueError, match="row 3: Y is a formula that was never calculated; expected its value"):
        read_trial(workbook(tmp_path / "t.xlsx", program, "Y"))
    trial = read_trial(workbook(tmp_path / "t.xlsx", program, "note"))
    assert "note" not in trial
    assert "The column note was left out" in describe(trial).notes[-1]


def test_a_formula_with_its_value_is_read(tmp_path):
    assert read_trial(workbook(tmp_path / "t.xlsx", "xlsxwriter", "Y", 4))["outcome"].tolist() == [3, 4, 5]
