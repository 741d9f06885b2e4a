import re
import textwrap

import pytest

from spanfold.errors import SpanfoldError
from tests.readers.kt.support import LORA_TABLE, args, read, read_text, sample

TABLE = LORA_TABLE.read_text()
LINES = TABLE.splitlines(keepends=True)


@pytest.mark.parametrize(("name", "count"), [("lora_tp2", 81), ("fullft_tp1", 55), ("int8_lora_tp1", 46)])
def test_rows_agree_with_the_dict_that_they_were_printed_from(name, count):
    table, dump = read(sample(f"{name}.table.txt")), read(sample(f"{name}.json"))
    assert (len(table.where(role="stage")), table.warnings) == (count, {})
    for row in table.where(role="stage"):
        same = dump.where(row["name"], category=row["category"])
        assert abs(row["duration_ns"] - sum(each["duration_ns"] for each in same)) <= 500
        assert abs((row["bytes"] or 0) - sum(each["bytes"] or 0 for each in same)) <= 2**20 / 200
        assert row["calls"] == sum(each["calls"] for each in same)
        assert row["tokens"] in (None, sum(each["tokens"] for each in same))
        assert (row["layer"], row["basis"]) == (None, same[0]["basis"])
        if row["name"] != "weights.backward_repack":
            assert row["relation"] == same[0]["relation"]
            parent = dump.parent(same[0])
            assert table.parent(row)["name"] == ("step 0" if parent["role"] == "layer" else parent["name"])


def test_printed_figures_are_kept():
    row = read(sample("lora_tp2.table.txt")).one("tp.forward.numa_compute")
    assert (row["duration_ns"], row["tokens"]) == (355_818_000, 4 * 352)
    assert args(row) == {"avg_ms": 11.119, "us/token": 252.711, "MiB": 0, "parent%": 48.7}


@pytest.mark.parametrize(
    "text",
    [
        "Profile of run 3\n\n" + TABLE + "done\n",
        textwrap.indent(TABLE, "10:00:00 INFO http.server: "),
        re.sub(" +", "\t", TABLE),
        re.sub(" +", " | ", TABLE),
        re.sub(r"(?<=\d)\.(?=\d)", ",", TABLE),
        TABLE.replace("\n", "\r\n\r\n"),
        TABLE.upper(),
        "".join(LINES[2:]),
        "".join([*LINES[:9], "saving a checkpoint\n", *LINES[9:]]),
    ],
    ids=["title", "prefix", "tabs", "bars", "decimal comma", "crlf", "upper", "no heading", "noise"],
)
def test_however_it_was_saved(tmp_path, text):
    rows = read_text(tmp_path, text)
    assert rows.content() == read(LORA_TABLE).content()
    assert not rows.warnings


def test_each_table_is_a_step(tmp_path):
    text = "".join(
        f"{LINES[0]}wrapper weights.base_reload {figures} 0.00 0.0%\n"
        for figures in ("1 2.000 2.000 200.000", "2 5.000 2.500 250.000")
    )
    rows = read_text(tmp_path, text, cumulative=True)
    figures = [(row["step"], row["duration_ns"], row["tokens"]) for row in rows.where(role="stage")]
    assert figures == [(0, 2_000_000, 10), (1, 3_000_000, 10)]
    assert set(read_text(tmp_path, text).warnings) == {"kt-looks-cumulative"}


def test_a_table_cut_at_any_row_gets_a_warning(tmp_path):
    for kept in range(3, len(LINES)):
        assert read_text(tmp_path, "".join(LINES[:kept])).warnings.keys() & {
            "kt-missing-parent",
            "kt-cut-table",
        }


@pytest.mark.parametrize(
    "figures", ["2 0.004", "2 0.004 n/a 0.125 0.00 0.0%", "2 1,004 0.002 0.125 0.00 0.0%"]
)
def test_a_damaged_row_is_skipped(tmp_path, figures):
    rows = read_text(tmp_path, re.sub(r"forward\.route .*", f"forward.route {figures}", TABLE))
    assert (rows.where("forward.route"), set(rows.warnings)) == ([], {"kt-damaged-row"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("".join(LINES[:2]), "no rows"),
        (re.sub("(total_ms)( +)(avg_ms)", r"\3\2\1", TABLE), "has the columns"),
    ],
    ids=["empty", "reordered"],
)
def test_refusals(tmp_path, text, cause):
    with pytest.raises(SpanfoldError, match=cause):
        read_text(tmp_path, text)
