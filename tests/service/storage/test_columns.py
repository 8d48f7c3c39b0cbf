from datetime import date

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlalchemy import BigInteger, Boolean, Column, Date, Double, Integer, MetaData, Table, Text, select

from service.storage.columns import read_columns

KINDS = {"number": Double, "whole": BigInteger, "flag": Boolean, "date": Date, "text": Text}
SAMPLES = Table("samples", MetaData(), Column("row", Integer), *(Column(*kind) for kind in KINDS.items()))
VALUES = (
    st.floats(allow_nan=False) | st.floats(0.001, 1) | st.floats(-1e15, 1e15),
    st.integers(0, 2**62),
    st.booleans(),
    st.dates(),
    st.text("ab,\n\x1eé", max_size=3),
)


@pytest.fixture
def connection(api):
    with api.trial.database.writing() as connection:
        SAMPLES.create(connection)
        yield connection


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*(values | st.none() for values in VALUES)), max_size=3))
@example([(0.1 + 0.2, 7, True, date(2031, 3, 3), "a"), (-1234.567, None, None, None, None), (None, 0, False, None, "")])
@example([(1e-30, 0, False, date.min, "")])
def test_every_value_comes_back_exactly(connection, rows):
    connection.execute(SAMPLES.delete())
    for index, row in enumerate(rows):
        connection.execute(SAMPLES.insert().values((index, *row)))
    found = read_columns(connection, select(SAMPLES)).sorted_by("row")
    np.testing.assert_array_equal(found.number, np.array([row[0] for row in rows], float))
    assert found.whole.tolist() == [-1 if row[1] is None else row[1] for row in rows]
    assert found.flag.tolist() == [bool(row[2]) for row in rows]
    assert found.date.tolist() == [row[3].toordinal() if row[3] else -1 for row in rows]
    assert found.text.tolist() == [row[4] or "" for row in rows]
