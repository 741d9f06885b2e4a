import json
import pprint
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanfold.errors import SpanfoldError
from tests.readers.kt.support import LORA, LORA_TABLE, read, read_text, stats

STATS = json.loads(LORA.read_text())
STATS["layers"] = {int(number): layer for number, layer in STATS["layers"].items()}
LINE, INDENTED = json.dumps(STATS), json.dumps(STATS, indent=2)
PREFIX = "[rank0] 2026-08-01 10:00:00,123 {train.py:7} INFO - "
SETTINGS = (
    '{"fp16": {\n "enabled": false,\n "layers": {"a": 1}\n}}\n' + "{'loss': 1.5}\n{'enabled': True, ...\n"
)

SAVED = {
    "indented": INDENTED,
    "repr": repr(STATS),
    "pprint": pprint.pformat(STATS),
    "list": f"[{LINE}]",
    "indented list": json.dumps([STATS], indent=1),
    "wrapped": json.dumps({"run": {"lr": 1}, "profile": STATS}),
    "layers first": json.dumps({"layers": STATS["layers"], "enabled": True}, indent=1),
    "quoted numbers": json.dumps(json.loads(LINE, parse_float=str)),
    "title": f"KT profile, step {{1}}\n\n{INDENTED}\ndone\n",
    "prefix": f"\x1b[32m{PREFIX}stats: {STATS!r}\x1b[0m (took 3 s)\n",
    "prefix on every line": textwrap.indent(INDENTED, "2026-08-01T10:00:00Z stdout | "),
    "crlf": INDENTED.replace("\n", "\r\n\r\n"),
    "among other dicts": SETTINGS + LINE + "\n" + SETTINGS.rpartition("{")[0],
    "deep in a log": "loading shard\n" * 100_000 + PREFIX + LINE,
}


def small(ns):
    return json.dumps(stats({"wrapper.tp.forward.total": ns}))


@pytest.mark.parametrize("form", SAVED)
def test_however_it_was_saved(tmp_path, form):
    rows = read_text(tmp_path, SAVED[form])
    assert rows.content() == read(LORA).content()
    assert not rows.warnings


def test_redirected_in_powershell(tmp_path):
    assert read_text(tmp_path, INDENTED, "utf-16").content() == read(LORA).content()


@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{}, {}]", "{}{}", "a {}\nnoise\nb {}"])
def test_each_dict_is_a_step(tmp_path, layout):
    rows = read_text(tmp_path, layout.format(small(9), small(7)))
    assert rows.by_step("duration_ns", "tp.forward.total") == [9, 7]


@pytest.mark.parametrize("text", [LINE, INDENTED, repr(STATS)], ids=["line", "indented", "repr"])
@pytest.mark.parametrize("kept", [60, 5000, -2, -1])
def test_a_cut_file_is_refused(tmp_path, text, kept):
    with pytest.raises(SpanfoldError, match="cut short"):
        read_text(tmp_path, text[:kept])


@pytest.mark.parametrize("joint", ["", "\n", "\nKilled\n"])
@pytest.mark.parametrize("kept", [14, 90, -1])
def test_a_cut_snapshot_is_skipped_and_the_others_keep_their_steps(tmp_path, joint, kept):
    rows = read_text(tmp_path, f"{small(9)}\n{small(8)[:kept]}{joint}{small(7)}\n")
    assert [(row["step"], row["duration_ns"]) for row in rows.where(role="step")] == [(0, 9), (2, 7)]
    assert rows.warnings["kt-damaged-stats"].place == "line 2"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (small(9).replace("9.0", "9x"), "neither JSON nor a Python literal"),
        (small(9).replace("9.0", '"n/a"'), "'n/a', not a count"),
        (small(91).replace("91.0", "9\n1.0"), "neither JSON nor a Python literal"),
        (small(9)[70:], "dict under 'layers'"),
        ('{"enabled": false, "layers": {}}', "KT_SFT_PROFILE"),
        ('{"enabled": 1, "enabled": 1, "layers": ' * 2000, "does not recognise"),
    ],
    ids=range(6),
)
def test_damage_is_named(tmp_path, text, cause):
    with pytest.raises(SpanfoldError, match=cause):
        read_text(tmp_path, text)


@given(st.integers(0, 170), st.integers(0, 20), st.text("{}\"':,\n[]ab", max_size=4))
def test_any_damage_gives_a_profile_or_a_message(tmp_path, at, lost, junk):
    damaged = small(8)[:at] + junk + small(8)[at + lost :]
    rows = read_text(tmp_path, f"{small(9)}\n{damaged}\n{small(7)}\n")
    times = rows.column("duration_ns", "tp.forward.total")
    assert (times[0], times[-1]) == (9, 7)


def test_a_table_of_the_same_counters_is_not_counted_again(tmp_path):
    rows = read_text(tmp_path, f"{LINE}\n{LORA_TABLE.read_text()}")
    steps = [(row["category"], row["relation"]) for row in rows.where(role="step")]
    assert steps == [("kt-stats", "part"), ("kt-table", "alternative")]
    assert set(rows.warnings) == {"kt-dict-and-table"}
