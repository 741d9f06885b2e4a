import io

import pytest

from spanfold.errors import SpanfoldError
from spanfold.readers.input import Input
from spanfold.readers.text.csv_table import find_table

REQUIRED = ("op name", "time")


def rows(text):
    source = Input("ops.csv", io.BytesIO(text.encode()))
    table = find_table(source.head_text, REQUIRED)
    return list(table.rows(source.text(), source))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('op name,time\n"a, b",1\n', 2),
        ("Op Name;TIME\r\na, b;1\r\n", 2),
        ("time\top  name\r1\ta, b", 2),
        ('\ufeff"op name", "time"\n"a, b", "1"\n', 2),
        ('op name and time of a run,\n\n,op name,time,\n,,,\n\n,"a, b",1,\n', 6),
        ('op name,time\nOp Name,Time\n"a, b",1\n', 3),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(text, line):
    assert rows(text) == [(line, {"op name": "a, b", "time": "1"})]


def test_line_numbers_count_the_lines_inside_a_cell():
    assert rows('op name,time\n"a\nb",1\nc\n') == [
        (2, {"op name": "a\nb", "time": "1"}),
        (4, {"op name": "c"}),
    ]


@pytest.mark.parametrize("text", ["", "op name,cycles\n", "the op name and the time\n"])
def test_a_text_without_the_columns_has_no_table(text):
    assert find_table(text, REQUIRED) is None


def test_titles_are_kept():
    assert find_table("version, 2\nop name,time\n", REQUIRED).titles == ["version, 2"]


def test_an_open_quote_is_refused_at_its_line():
    with pytest.raises(SpanfoldError, match=r"ops\.csv: line 3: not valid CSV"):
        rows('op name,time\na,1\n"b,2\nc,3\n')
