import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stepcue.errors import StepcueError
from stepcue.files import read_text, replacing


@given(st.text(st.characters(exclude_categories=["C"]), min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@example("id,place\n1,公园\n2,a家b\n", "utf-8")
@example("é,#coding: cp1252\n", "utf-8")
@example("id;lieu\n1;café à Besançon, 5 €\n", "cp1252")
@example("é", "cp1252")
def test_text_is_read_as_it_was_saved(tmp_path_factory, text, encoding):
    path = tmp_path_factory.mktemp("text") / "file"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


def test_bytes_that_are_no_text_are_refused(tmp_path):
    (tmp_path / "file").write_bytes(b"\x81\x8d\x90\xd8\x00")
    with pytest.raises(StepcueError, match="not text"):
        read_text(tmp_path / "file")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "out.csv").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(target) as partial:
        partial.write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
