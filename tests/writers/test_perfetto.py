import json
import random
import zlib
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import DebugAnnotation, Trace

import spanfold
from spanfold.model.members import members
from spanfold.model.profile import derive, scan
from spanfold.writers import wire
from tests.support import LOSSES, perfetto_sql
from tests.traces import event, kernel, launch, profile_of, span


def packets(path):
    outer = Trace.FromString(path.read_bytes()).packet
    assert all(0 < len(packet.compressed_packets) < 512_000 for packet in outer)
    return [
        inner
        for packet in outer
        for inner in Trace.FromString(zlib.decompress(packet.compressed_packets)).packet
    ]


def written(folder, events):
    profile_of(folder, events).write(folder / "out.pftrace")
    return folder / "out.pftrace"


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300), st.booleans()), min_size=1))
def test_columns_of_messages_equal_the_official_encoding(rows):
    values, present = (np.array(column) for column in zip(*rows, strict=True))
    parts = wire.numbers(1, np.arange(len(rows))) + wire.only(present, wire.numbers(4, values))
    expected = [
        DebugAnnotation(name_iid=row, int_value=value if there else None)
        for row, (value, there) in enumerate(rows)
    ]
    assert wire.assemble(parts, len(rows)).to_pylist() == [
        message.SerializeToString() for message in expected
    ]


def test_numbers_are_taken_out_only_where_they_are_members():
    rows = [
        {"a": 7, "b": [2], "c": 10**18 - 1},
        {"a": 9, "b": [2], "c": 10**19},
        {"a": 1, "inner": {"n": 5, "m": 6}},
        {"text": 'x":12,', "half": 1.5, "less": -3, "none": 0},
        {},
    ]
    found = members(pa.array([None, *(json.dumps(row, separators=(",", ":")) for row in rows)])[1:])
    keys, values = found.keys.take(found.entry), found.texts(np.arange(len(found.entry)))
    assert np.diff(found.bounds).tolist() == [len(row) for row in rows]
    assert list(map(json.loads, keys.to_pylist())) == [key for row in rows for key in row]
    assert list(map(json.loads, values.to_pylist())) == [value for row in rows for value in row.values()]


TEXT = st.text('a"\\,:{}[] é\n', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@given(
    st.lists(
        st.dictionaries(TEXT.filter(lambda key: key and "[" not in key), VALUES, max_size=4),
        min_size=1,
        max_size=4,
    )
)
def test_any_args_become_annotations_unchanged(tmp_path_factory, all_args):
    events = [span("s", 10 * row, 1, args=args) for row, args in enumerate(all_args)]
    found = packets(written(tmp_path_factory.mktemp("args"), events))
    names = {e.iid: e.name for packet in found for e in packet.interned_data.debug_annotation_names}
    strings = {
        e.iid: e.str.decode() for packet in found for e in packet.interned_data.debug_annotation_string_values
    }
    begins = [packet.track_event for packet in found if packet.track_event.type == 1]
    for begin, args in zip(begins, all_args, strict=True):
        assert [names[each.name_iid] for each in begin.debug_annotations] == list(args)
        for each, expected in zip(begin.debug_annotations, args.values(), strict=True):
            value = getattr(each, each.WhichOneof("value"))
            if each.HasField("string_value_iid"):
                value = strings[value] if isinstance(expected, str) else json.loads(strings[value])
            assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize("batch_rows", [10_000, 37, -37], ids=["whole", "in batches", "batches reversed"])
def test_crossing_tied_and_deep_spans_load_exactly(tmp_path, batch_rows):
    seeded = random.Random(1)
    events = [
        span(f"s{n}", seeded.randrange(300), seeded.choice([0, 1, 2, 5, 40, 200]), tid=n % 3)
        for n in range(900)
    ]
    events += [span(f"deep{n}", n, 3000 - 2 * n, tid=9) for n in range(1200)]
    events += [kernel(f"k{n}", seeded.randrange(300), seeded.randrange(9)) for n in range(300)]
    profile = profile_of(tmp_path, events)

    def rebatched(columns, within):
        [batch] = scan(profile, columns)
        parts = [batch.slice(first, abs(batch_rows)) for first in range(0, len(batch), abs(batch_rows))]
        return parts[:: 1 if batch_rows > 0 else -1]

    derive(profile, scanner=rebatched).write(tmp_path / "out.pftrace")
    losses, slices, in_kernels = perfetto_sql(
        tmp_path / "out.pftrace",
        LOSSES,
        "select name, ts, dur from slice",
        "select count(*) as n from slice where name like 'k%' and parent_id is not null",
    )
    assert losses == []
    assert Counter(tuple(row.values()) for row in slices) == Counter(
        (e["name"], e["ts"] * 1000, e["dur"] * 1000) for e in events
    )
    assert in_kernels == [{"n": 0}]


def test_args_arrows_counters_and_tracks_in_the_trace_processor(tmp_path):
    memory = {"Total Allocated": 1024, "Total Reserved": 4096, "Device Type": 1, "Device Id": 0}
    events = [
        span(
            "op",
            1,
            10,
            cat="cpu_op",
            args={"Input Dims": [[2, 3], [], [5]], "big": 2**64 - 1, "": None, "a.b": 1, "a_b": 2},
        ),
        *(launch("call", 2, 1, 5), kernel("at once", 2, 9, 5), kernel("later", 20, 1, 5)),
        event("i", "[memory]", 4, args=memory),
        event("C", "queue", 5, args={"depth": 3, "age": 0.5}),
        event("B", "never ended", 30),
    ]
    losses, args, arrows, counters, tracks = perfetto_sql(
        written(tmp_path, events),
        LOSSES,
        "select key, display_value from args join slice using (arg_set_id) where name = 'op'",
        """select a.name as a, b.name as b from flow
           join slice a on a.id = slice_out join slice b on b.id = slice_in""",
        "select name, value from counter join track on track.id = track_id",
        """include perfetto module slices.with_context;
        select s.name, s.dur, process_name || '/' || thread_name as track from thread_slice s
        where s.ts >= 20000 order by ts""",
    )
    assert losses == []
    assert {row["key"]: row["display_value"] for row in args} == {
        "debug.Input Dims": "[[2,3],[],[5]]",
        "debug.big": "18446744073709551615",
        "debug.(empty)": "null",
        "debug.a_b'": "1",
        "debug.a_b": "2",
    }
    assert arrows == [{"a": "call", "b": "at once"}, {"a": "call", "b": "later"}]
    assert {row["name"]: row["value"] for row in counters} == {
        "GPU 0 memory allocated": 1024,
        "GPU 0 memory reserved": 4096,
        "queue depth": 3,
        "queue age": 0.5,
    }
    assert [tuple(row.values()) for row in tracks] == [
        ("later", 1000, "GPU 0/stream 7"),
        ("never ended", -1, "process 1/thread 1"),
    ]


def test_what_perfetto_cannot_show_as_it_is_gets_a_warning(tmp_path):
    with pytest.warns(spanfold.SpanfoldWarning) as caught:
        path = written(tmp_path, [span("early", -5, 1), event("N", "object", 1)])
    assert ["5,000 ns later" in str(caught[0].message), "1 record " in str(caught[1].message)] == [True, True]
    assert sum(packet.track_event.type == 1 for packet in packets(path)) == 1


def test_each_number_of_a_counter_is_a_series(tmp_path):
    args = {"a": -1.5e3, "quoted": "7", "on": True, "words": "no", "list": [1], "\né": 2}
    events = [event("C", "c", 1, args=args, id=4), event("C", "none", 2, args={"words": "no"})]
    with pytest.warns(spanfold.SpanfoldWarning, match="no way to draw 1 record"):
        found = packets(written(tmp_path, events))
    names = {packet.track_descriptor.uuid: packet.track_descriptor.name for packet in found}
    usual = max(packet.trace_packet_defaults.track_event_defaults.track_uuid for packet in found)
    drawn = (packet.track_event for packet in found if packet.track_event.type == 4)
    values = {names[each.track_uuid or usual]: each.double_counter_value for each in drawn}
    assert values == {"c 4 a": -1500, "c 4 quoted": 7, "c 4 on": 1, "c 4 \né": 2}
