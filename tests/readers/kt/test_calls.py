import pytest

from tests.readers.kt.support import args, read, read_text, sample

LINE = (
    "Profiling Results (numa[3]): activated_expert: 2, prepare: 1 us, cpy_input: 2 us, q_input: 3 us, "
    "up_gate: 4 us, act: 5 us, q_down: 6 us, down: 7 us, weight: 8 us, total: 40 us, "
    "max_local_num: 5, qlen: 9"
)


def test_one_tree_for_each_call_and_partition():
    rows = read(sample("forward_time_constructed.log"))
    calls = rows.where(parent_id=None)
    assert [(row["thread"], row["tokens"]) for row in calls] == [
        *(("tp.1", 32), ("tp.0", 32), ("tp.0", None), ("tp.1", None))
    ]
    assert [rows.time("total", thread=thread) for thread in ("tp.0", "tp.1")] == [9_106_000, 9_419_000]
    assert (calls[0]["duration_ns"], rows.time(parent_id=calls[0]["id"] + 1)) == (8_573_000, 8_567_000)
    assert [row["name"] for row in calls] == ["prefill", "prefill", "decode", "decode"]
    assert rows.time("up_gate") == 11_286_000
    assert (set(rows.column("layer")), rows.warnings) == ({None}, {})


@pytest.mark.parametrize(
    "text", [LINE, LINE.upper(), f"12:00 worker: {LINE}[done]", LINE.replace(" us", " µs")]
)
def test_stages_keep_their_order(tmp_path, text):
    rows = read_text(tmp_path, text)
    call = rows.one("total")
    assert [row["duration_ns"] for row in rows.children(call)] == list(range(1000, 9000, 1000))
    assert (call["self_ns"], rows.one("prefill")["relation"]) == (4000, "parallel")
    assert args(call) == {"activated_expert": 2, "max_local_num": 5, "qlen": 9}


@pytest.mark.parametrize("joint", ["", "\n"])
@pytest.mark.parametrize(
    "broken", [LINE[:25], LINE[:100], LINE[:-9], LINE.replace("4 us", "4.5 us")], ids=range(4)
)
def test_a_broken_line_is_counted_and_the_next_is_read(tmp_path, broken, joint):
    rows = read_text(tmp_path, broken + joint + LINE)
    assert (rows.time("total"), rows.warnings["kt-damaged-call"].count) == (40_000, 1)
