import csv
import io
import struct

import pytest

import spanfold
from tests.readers.qnn.support import LogWriter
from tests.readers.timelines import by_name, expected, notices, query, read, sample
from tests.support import FIXTURES, samples, shared

GROUPS = {
    ("loads", "load"): "name = 'Program::load_method'",
    ("runs", "run"): "role = 'step'",
    ("operator_calls", "operator_call"): "name = 'OPERATOR_CALL'",
    ("native_calls", "native_call"): "name like 'native_call_%' and role = 'operator'",
    ("delegate_calls", "delegate_call"): "name = 'DELEGATE_CALL'",
    (
        "delegate_events",
        "delegate_event",
    ): "name not like 'native%' and (role = 'operator' or basis = 'device')",
    ("mm_calls", "mm"): "op = 'mm.out'",
    ("shaders", "vulkan"): "basis = 'device' and relation = 'part'",
}
RUN = [
    (">Add (ND) #1", 1100, 1400),
    ("DELEGATE_CALL", 1050, 1500),
    ("native_call_mm.out", 1520, 1900),
    ("OPERATOR_CALL", 1510, 1950),
    ("Method::execute", 1000, 2000),
]
LOAD = [("Method::init", 10, 500), ("Program::load_method", 0, 600)]


def etdump(*blocks):
    """A name that starts with > is a delegate's, and so is a number."""
    writer, listed = LogWriter(), []
    for block in blocks:
        events = []
        for name, start, end in block:
            number = ("<i", name) if isinstance(name, int) else None
            text = None if number else writer.text(name.removeprefix(">"))
            own, delegated = (None, text) if number or name[0] == ">" else (text, None)
            times = ("<Q", start), ("<Q", end)
            events.append(writer.table(writer.table(own, None, None, number, delegated, None, *times)))
        listed.append(writer.table(None, None, None, writer.vector(events)))
    root = writer.table(None, writer.vector(listed))
    size = len(writer.data) + 8
    return struct.pack("<2I", size, size - root) + b"ED00" + writer.data


@pytest.mark.parametrize("name", samples("formats/executorch/samples/*"))
def test_every_expected_figure(name):
    profile, wanted = sample(name), expected(name)
    found = {"rows": profile.table.num_rows, "profile_events": profile.table.num_rows}
    for keys, condition in GROUPS.items():
        sql = f"select coalesce(sum(calls), 0), coalesce(sum(duration_ns), 0) from t where {condition}"
        found |= zip((keys[0], f"{keys[1]}_ns"), query(profile, sql)[0], strict=True)
    [(found["qnn_node_cycles"],)] = query(profile, "select sum(cycles) from t where relation = 'part'")
    sql = "select name, sum(calls), sum(duration_ns) from t where name ^@ 'native' group by 1"
    tolerance, top = wanted.pop("relative_tolerance", 0), wanted.pop("top_native_call")
    wanted.pop("debug_events", None)  # they hold no times
    assert query(profile, f"{sql} order by 3 desc")[0] == (
        top["name"],
        top["calls"],
        pytest.approx(top["ns"], rel=tolerance),
    )
    assert {key: found[key] for key in wanted} == pytest.approx(wanted, rel=tolerance)
    [(wall,)] = query(profile, "select sum(self_ns) from t where basis = 'wall'")
    assert wall == found["load_ns"] + found["run_ns"]
    assert query(profile, "select count(distinct step) from t") == [
        (wanted["runs"] if "etdp" in name else 1,)
    ]
    assert set(notices(profile)) == ({"etdump-unit"} if "etdp" in name else set())


def test_the_fixture_and_its_tree():
    assert (FIXTURES / "executorch/run.etdp").read_bytes() == etdump(LOAD, RUN)
    profile = spanfold.read(FIXTURES / "executorch/run.etdp", unit="ns", strict=True)
    sql = "select c.name, p.name, c.op, c.step, c.self_ns from t c join t p on p.id = c.parent_id"
    assert query(profile, f"{sql} order by c.id") == [
        ("Method::init", "Program::load_method", None, None, 490),
        ("DELEGATE_CALL", "Method::execute", None, 0, 150),
        ("Add (ND) #1", "DELEGATE_CALL", "Add (ND)", 0, 300),
        ("OPERATOR_CALL", "Method::execute", None, 0, 60),
        ("native_call_mm.out", "OPERATOR_CALL", "mm.out", 0, 380),
    ]


def test_ticks_in_another_unit():
    path = FIXTURES / "executorch/run.etdp"
    run = by_name(spanfold.read(path, unit="cycles"))["Method::execute"]
    assert (run["cycles"], run["self_cycles"], run["duration_ns"], run["start_ns"]) == (1000, 110, None, None)
    assert by_name(spanfold.read(path, unit="us"))["Method::execute"]["duration_ns"] == 1_000_000
    with pytest.raises(spanfold.SpanfoldError, match="give ns, us, ms, s or cycles"):
        spanfold.read(path, unit="ticks")


@pytest.mark.parametrize("wraps_at", [800, 1020, 1200, 1505, 1700])
def test_a_counter_of_32_bits_wraps(tmp_path, wraps_at):
    def wrapped(block):
        return [(name, (start - wraps_at) % 2**32, (end - wraps_at) % 2**32) for name, start, end in block]

    sql = "select name, parent_id, duration_ns, self_ns from t"
    profile = read(tmp_path / "wrapped", etdump(wrapped(LOAD), wrapped(RUN)))
    assert query(profile, sql) == query(read(FIXTURES / "executorch/run.etdp"), sql)
    assert notices(profile)["etdump-wrap"].count == 1


def test_numbered_delegate_events_and_vulkan_ranges(tmp_path):
    block = [(7, 20, 30), (">ETVK_SUBMIT", 40, 50), (">ETVK_EXECUTE", 35, 60), ("DELEGATE_CALL", 10, 70)]
    rows = by_name(read(tmp_path / "dump", etdump(block)))
    assert [rows[name]["self_ns"] for name in ("delegate op 7", "ETVK_EXECUTE", "DELEGATE_CALL")] == [
        10,
        15,
        25,
    ]


def test_an_etdump_without_events(tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match="no profile events"):
        read(tmp_path / "dump", etdump([]))


def test_the_table_as_tsv_without_counts_or_a_unit(tmp_path):
    name = "formats/executorch/samples/cnn-xnnpack-inspector.csv"
    rows = list(csv.DictReader(io.StringIO(shared(name).read_text())))
    columns = ("event_block_name", "event_name", "avg (ms)", "is_delegated_op")
    text = "\n".join("\t".join(row) for row in [columns, *([row[c] for c in columns] for row in rows)])
    run = by_name(read(tmp_path / "table", text.encode()))["Method::execute"]
    assert (run["duration_ns"], run["calls"]) == (646_758, None)
    with pytest.raises(spanfold.SpanfoldError, match="states no unit"):
        read(tmp_path / "table", text.replace(" (ms)", "").encode())
    assert by_name(spanfold.read(tmp_path / "table", unit="ms"))["Method::execute"]["duration_ns"] == 646_758
