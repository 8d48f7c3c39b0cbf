import pytest

from offline.thinning.draws import read_draws
from stepcue.errors import StepcueError


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "t.csv").write_text(content, encoding="utf-8")
        return read_draws(tmp_path / "t.csv").table.to_dict("list")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,2\n-3.25,4\n",
        "a;b\n1,5;2\n-3,25;4\n",
        "Draws\n\na\tb\n1.5\t2\n-3.25\t4\n",
        '"","a","b"\n"1",1.5,2\n"2",-3.25,4\n',
        "# model = m\na,b\n# Step size = 0.9\n# 1, 0.5, 2\n#\n1.5,2\n-3.25,4\n# Elapsed\n",
        "a,b\n1.5,2\n-3.25,4\nTotal,6\n",
    ],
)
def test_the_header_is_found_without_knowing_it(read, text):
    assert read(text) == {"a": [1.5, -3.25], "b": [2, 4]}


def test_one_column_with_decimal_commas(read):
    assert read("x\n1,5\n2,5\n") == {"x": [1.5, 2.5]}


def test_numbers_without_a_header_lose_no_row(read):
    assert read("0.5,1\n2.5,3\n") == {"column_1": [0.5, 2.5], "column_2": [1, 3]}


def test_ids_stay_text(read):
    assert read("x,code\n1,007\n2,8\n") == {"x": [1, 2], "code": ["007", "8"]}


def test_a_word_among_numbers_is_named(read):
    with pytest.raises(StepcueError, match="line 8: a is about 3; expected a number"):
        read("a,b\n" + "1,2\n" * 6 + "about 3,2\n")


def test_a_header_may_stand_only_once(read):
    with pytest.raises(StepcueError, match="2 columns named a"):
        read("a,a\n1,2\n")
