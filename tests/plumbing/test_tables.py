import csv
import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from stepcue import tables
from stepcue.errors import StepcueError
from stepcue.tables import write_table

FORMULAS = ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", "{=1+1}", "'=1"]


def write(path, **columns):
    table = pa.table(columns)
    return write_table(path, table.schema, table.to_batches(2))


@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ","), ("t.TSV", "\t")])
def test_delimited_text_never_starts_a_formula(tmp_path, name, delimiter):
    texts = [*FORMULAS, 'a,"b"\nc', "007"]
    assert write(tmp_path / name, **{"=name": texts, "number": [-1.5, None] + [0.1 + 0.2] * 7}) == 9
    with (tmp_path / name).open(newline="") as file:
        header, *rows = csv.reader(file, delimiter=delimiter)
    assert header == ["'=name", "number"]
    assert [row[0] for row in rows] == ["'=1+1", "'+1", "'-A1", "'@SUM(A1)", "'\t=1", "{=1+1}", "''=1", *texts[-2:]]
    assert [row[1] for row in rows[:3]] == ["-1.5", "", "0.30000000000000004"]


def test_xlsx_keeps_text_as_text(tmp_path):
    texts = [*FORMULAS, "007", "https://example.org"]
    write(tmp_path / "t.xlsx", text=texts, date=[datetime.date(2024, 1, 31)] * 9, number=[None, *range(8)])
    rows = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows(min_row=2))
    assert [(row[0].value, row[0].data_type, row[0].hyperlink) for row in rows] == [(t, "s", None) for t in texts]
    assert [row[2].value for row in rows] == [None, *range(8)]
    assert rows[0][1].value.date() == datetime.date(2024, 1, 31)


def test_parquet_is_written_as_it_is(tmp_path):
    write(tmp_path / "t.parquet", text=FORMULAS)
    assert pyarrow.parquet.read_table(tmp_path / "t.parquet")["text"].to_pylist() == FORMULAS


def test_a_table_without_rows_has_its_header(tmp_path):
    assert write_table(tmp_path / "t.csv", pa.schema({"a": pa.int64(), "b": pa.string()}), []) == 0
    assert (tmp_path / "t.csv").read_text() == "a,b\n"


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_failure_leaves_the_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    batch = pa.record_batch({"a": [1]})

    def batches():
        yield batch
        raise StepcueError("broken")

    with pytest.raises(StepcueError, match="broken"):
        write_table(tmp_path / name, batch.schema, batches())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_what_cannot_be_written_is_refused(tmp_path, monkeypatch):
    with pytest.raises(StepcueError, match=r"ends in \.csv, \.tsv"):
        write(tmp_path / "t.json", a=[1])
    monkeypatch.setattr(tables, "XLSX_ROWS", 3)
    assert write(tmp_path / "fits.xlsx", a=[1, 2]) == 2
    with pytest.raises(StepcueError, match="holds 2 rows"):
        write(tmp_path / "t.xlsx", a=[1, 2, 3])
