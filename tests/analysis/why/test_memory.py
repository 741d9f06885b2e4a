import pytest

import spanfold
from spanfold.analysis.database import Database
from tests.analysis.why.samples import TWO_RANKS, kineto, totals
from tests.support import cli, shared
from tests.traces import event, profile_of, span


def change(at, address, size, allocated, device=0):
    args = {"Device Type": int(device >= 0), "Device Id": device, "Addr": address, "Bytes": size}
    return event("i", "[memory]", at, args=args | {"Total Allocated": allocated, "Total Reserved": 500})


def test_the_peak_is_divided_among_the_blocks_still_held(tmp_path):
    events = [
        span("aten::mm", 0, 10, cat="cpu_op"),
        span("aten::cat", 20, 10, cat="cpu_op"),
        span("aten::empty", 21, 3, cat="cpu_op"),
        change(1, 0xA, 8, 108),
        change(2, 0xB, 4, 112),
        change(12, 0xA, -8, 104),
        change(13, 0xF, -2, 102),  # from before the recording
        change(22, 0xA, 16, 118),
        change(23, 0xB, 7, 7, device=-1),
        change(40, 0xB, -4, 114),
    ]
    table = spanfold.summary(profile_of(tmp_path, events), "memory")
    assert totals(table, device="GPU 0") == {"(before the recording)": 98, "aten::cat": 16, "aten::mm": 4}
    assert totals(table, device="CPU") == {"aten::cat": 7}
    first = table.to_pylist()[0]
    assert (first["peak"], first["reserved"], first["peak_after_ns"]) == (118, 500, 22_000)


def test_lost_releases_are_not_shown_as_holders(tmp_path):
    profile = profile_of(tmp_path, [change(1, 0xA, 8, 8), change(2, 0xB, 9, 9)])
    with pytest.warns(spanfold.SpanfoldWarning, match="releases of memory were not recorded"):
        assert totals(spanfold.summary(profile, "memory")) == {"(not known)": 9}


def test_a_real_trace():
    database = Database(kineto("v100-train-memory"))
    holders, over_time = database.table("memory"), database.query("from memory_over_time")
    held, first = totals(holders, device="GPU 1"), holders.to_pylist()[0]
    assert (first["peak"], first["reserved"]) == (6_629_508_096, 12_782_141_440)
    assert held.pop("(before the recording)") == 6_629_508_096 - 2_532_893_696
    assert (sum(held.values()), held["aten::mm"]) == (2_532_893_696, 1_037_459_456)
    points = [row["allocated"] for row in over_time.to_pylist() if row["device"] == "GPU 1"]
    assert len(points) <= 1000
    assert max(points) == 6_629_508_096


def test_without_memory_events_it_says_what_to_record():
    result = cli("summary", shared(TWO_RANKS), "--by", "memory")
    assert result.returncode == 2
    assert "profile_memory=True" in result.stderr


def test_events_with_missing_or_wrong_figures(tmp_path):
    bare = event("i", "[memory]", 2)
    with pytest.warns(spanfold.SpanfoldWarning, match="left out 1 memory events"):
        table = spanfold.summary(profile_of(tmp_path, [change(1, 0xA, 8, 8), bare]), "memory")
    assert totals(table) == {"(no operator)": 8}
    with pytest.raises(spanfold.SpanfoldError, match="Bytes"):
        spanfold.summary(profile_of(tmp_path, [change(1, 0xA, "eight", 8)]), "memory")


def test_addresses_that_no_float_can_tell_apart(tmp_path):
    events = [change(1, 0xFF00 << 48, 8, 8), change(2, (0xFF00 << 48) + 512, 4, 12)]
    assert totals(spanfold.summary(profile_of(tmp_path, events), "memory")) == {"(no operator)": 12}
