"""The Perfetto reader, on samples and on traces made with Perfetto's own protobuf classes."""

import gzip
import json
import random
import zlib
from collections import Counter

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

import spanfold
from spanfold.readers.perfetto import is_own, packets
from spanfold.readers.perfetto.tracks import Place
from spanfold.support import limits
from spanfold.support.zstd import zstd
from spanfold.writers.wire import nested, number
from tests.support import FIXTURES, perfetto_sql, shared
from tests.traces import by_name, read_quietly, warning_counts

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
TWINS = {"torch-triton": "triton", "torch-nccl-train": "nccl-train", "torch-qwen-h100": "qwen-h100"}
SAMPLES = [*(f"{name}.pftrace" for name in TWINS), "chromium-sdk.pftrace.gz"]


def encoded(*listed):
    return Trace(packet=[{"trusted_packet_sequence_id": 1} | each for each in listed]).SerializeToString()


def at(time, kind, name=None, track=1, packet=None, **fields):
    event = {"type": kind, "name": name, "track_uuid": track, **fields}
    return {"timestamp": time, "track_event": event, **(packet or {})}


def track(uuid, **fields):
    return {"track_descriptor": {"uuid": uuid, **fields}}


@pytest.fixture
def read(tmp_path):
    def read(*listed):
        (tmp_path / "trace").write_bytes(listed[0] if isinstance(listed[0], bytes) else encoded(*listed))
        return read_quietly(tmp_path / "trace")

    return read


def times(profile):
    return {name: (row["start_ns"], row["duration_ns"]) for name, row in by_name(profile).items()}


@pytest.fixture(scope="module", params=SAMPLES)
def sample(request):
    path = shared(f"formats/perfetto-in/samples/{request.param}")
    return path, read_quietly(path)


def test_samples_have_their_expected_figures(sample):
    path, profile = sample
    expected = json.loads(shared("formats/perfetto-in/expected.json").read_text())[path.name]
    rows = profile.table.to_pylist()
    slices = [row for row in rows if row["kind"] == "span" and row["basis"] == "wall"]
    found = {
        "closed_slices": sum(row["duration_ns"] is not None for row in slices),
        "unclosed_slices": sum(row["duration_ns"] is None for row in slices),
        "slice_ns": sum(row["duration_ns"] or 0 for row in slices),
        "first_slice_start_ns": min(row["start_ns"] for row in slices if row["duration_ns"] is not None),
        "unmatched_ends": warning_counts(profile).get("end-without-begin", 0),
        "instants": sum(row["kind"] == "instant" for row in rows) - expected["legacy_events"],
    }
    for role, count, total in (
        *(("runtime", "api_calls", "api_ns"), ("operator", "operators", "operator_ns")),
        *(("kernel", "kernels", "kernel_ns"), ("copy", "copies", "copy_ns")),
    ):
        if count in expected:
            lengths = [row["duration_ns"] for row in rows if row["role"] == role]
            found |= {count: len(lengths), total: sum(lengths)}
            found["kernels_with_launch"] = sum(
                r["role"] == "kernel" and r["launch_id"] is not None for r in rows
            )
            found["device_annotations"] = sum(row["relation"] == "overlap" for row in rows)
    assert found == {key: expected[key] for key in found}


def test_the_trace_processor_has_the_same_slices_and_flows(sample):
    path, profile = sample
    slices, flows = perfetto_sql(
        path,
        "select name, ts, dur from slice where id not in (select id from gpu_slice)",
        """select a.ts as a, b.ts as b from flow join slice a on a.id = slice_out
           join slice b on b.id = slice_in where b.id not in (select id from gpu_slice)""",
    )
    rows = profile.table.to_pylist()
    assert Counter(tuple(row.values()) for row in slices) == Counter(
        (
            row["name"],
            row["start_ns"],
            -(row["kind"] == "span") if row["duration_ns"] is None else row["duration_ns"],
        )
        for row in rows
        if row["kind"] in ("span", "instant") and row["basis"] != "device"
    )
    assert len(flows) == sum(row["phase"] in ("t", "f") for row in rows)


@pytest.mark.parametrize(("name", "twin"), TWINS.items())
def test_kernels_and_launches_are_those_of_the_json_twin(name, twin):
    def kernels(path):
        rows = read_quietly(shared(f"formats/{path}")).table.to_pylist()
        calls = {row["id"]: (row["name"], row["start_ns"]) for row in rows}
        return Counter(
            (row["name"], row["start_ns"], row["duration_ns"], row["thread"], calls.get(row["launch_id"]))
            for row in rows
            if row["role"] == "kernel"
        )

    assert kernels(f"perfetto-in/samples/{name}.pftrace") == kernels(f"kineto/traces/{twin}.json.gz")


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_each_sequence_has_its_own_texts_defaults_and_clock(read, monkeypatch, block_bytes):
    def opening(sequence, name, now):
        clocks = [
            {"clock_id": 3, "timestamp": now},
            {"clock_id": 64, "timestamp": 5, "is_incremental": True, "unit_multiplier_ns": 1000},
        ]
        return {
            "trusted_packet_sequence_id": sequence,
            "sequence_flags": 1,
            "clock_snapshot": {"clocks": clocks},
            "trace_packet_defaults": {
                "timestamp_clock_id": 64,
                "track_event_defaults": {"track_uuid": sequence},
            },
            "interned_data": {"event_names": [{"iid": 1, "name": name}]},
        }

    def step(sequence, delta, kind, **more):
        packet = {"trusted_packet_sequence_id": sequence, **more}
        return at(delta, kind, track=None, name_iid=1 if kind == BEGIN else None, packet=packet)

    listed = [
        *(opening(7, "a", 10_000), opening(8, "b", 20_000), step(7, 1, BEGIN), step(8, 2, BEGIN)),
        track(7, name="seven") | {"timestamp": 3, "trusted_packet_sequence_id": 7},
        *(step(8, 29_000, END, timestamp_clock_id=3), step(7, 1, END)),
        *(opening(7, "c", 50_000), step(7, 0, BEGIN), step(7, 4, END)),
        {"clock_snapshot": {"clocks": [{"clock_id": 3, "timestamp": 0}, {"clock_id": 6, "timestamp": 7}]}},
    ]
    monkeypatch.setattr(packets, "BLOCK_BYTES", block_bytes)
    profile = read(*({"compressed_packets": zlib.compress(encoded(each))} for each in listed))
    assert times(profile) == {"a": (11_007, 4000), "b": (22_007, 7000), "c": (50_007, 4000)}
    assert by_name(profile)["c"]["process"] == "seven"
    assert warning_counts(profile) == {}


def test_ends_pair_by_time_and_track_and_descriptors_may_come_late(read):
    late = {"debug_annotations": [{"name": "result", "int_value": -1}]}
    profile = read(
        *(
            at(10, BEGIN, "outer"),
            at(20, BEGIN, "inner", categories=["x", "y"]),
            at(90, END),
            at(30, END, **late),
        ),
        *(at(15, BEGIN, "lane 1", 3), at(16, BEGIN, "lane 2", 4), at(40, END, track=3), at(17, END, track=4)),
        *(at(5, END), at(99, BEGIN, "open"), {"ftrace_events": {"cpu": 1}}),
        *(
            track(1, thread={"pid": 5, "tid": 6, "thread_name": "main"}),
            track(1, thread={"pid": 5, "tid": 6}),
        ),
        track(2, process={"pid": 5, "process_name": "app"}),
        *(track(uuid, name="io", parent_uuid=2) for uuid in (3, 4)),
    )
    assert times(profile) == {
        **{"outer": (10, 80), "inner": (20, 10), "open": (99, None)},
        **{"lane 1": (15, 25), "lane 2": (16, 1)},
    }
    inner, second = by_name(profile)["inner"], by_name(profile)["lane 2"]
    assert [inner[key] for key in ("parent", "process", "thread", "category")] == [
        "outer",
        "app",
        "main",
        "x,y",
    ]
    assert (inner["args"], second["parent"], second["thread"]) == ('{"result":-1}', None, "io #2")
    assert warning_counts(profile) == {"skipped-packet": 1, "begin-without-end": 1, "end-without-begin": 1}


def test_annotations_become_json(read):
    annotations = [
        {"name": "Input Dims", "array_values": [{"array_values": [{"int_value": 2}]}, {}]},
        {"name": 'a"b', "dict_entries": [{"name": "on", "bool_value": False}, {"name": "none"}]},
        *({"name": "big", "uint_value": 2**64 - 1}, {"name": "nan", "double_value": float("nan")}),
        *({"name": "old", "legacy_json_value": '{"k": [1]}'}, {"name": "bad", "legacy_json_value": "{"}),
        *({"name": "text", "string_value": "é\n"}, {"name": "correlation", "int_value": 9}),
    ]
    row = by_name(read(at(1, BEGIN, "s", debug_annotations=annotations), at(2, END)))["s"]
    assert json.loads(row["args"]) == {
        **{"Input Dims": [[2], []], 'a"b': {"on": False, "none": None}, "big": 2**64 - 1, "nan": "nan"},
        **{"old": {"k": [1]}, "bad": "{", "text": "é\n", "correlation": 9},
    }
    assert (row["shape"], row["correlation_id"]) == ("[[2],[]]", 9)


def test_flows_chain_in_time_order_until_they_are_ended(read):
    big = 2**64 - 2
    flows = [
        {"flow_ids": [big]},
        {"flow_ids_old": [big]},
        {"terminating_flow_ids": [big]},
        {"flow_ids": [big]},
    ]
    listed = [
        (at(n, BEGIN, f"s{n}", n + 1, **each), at(50, END, track=n + 1)) for n, each in enumerate(flows)
    ]
    rows = read(*(packet for pair in reversed(listed) for packet in pair)).table.to_pylist()
    names = {row["id"]: row["name"] for row in rows}
    assert [(names.get(r["origin_id"]), names[r["parent_id"]]) for r in rows if r["kind"] == "flow"] == [
        *((None, "s0"), ("s0", "s1"), ("s1", "s2"), (None, "s3"))
    ]


def test_counters_are_scaled_and_summed(read):
    specs = {"specs": [{"counter_id": 4, "name": "SM busy"}]}
    gpu = {"gpu_id": 1, "counter_descriptor": specs, "counters": [{"counter_id": 4, "double_value": 0.25}]}
    interned = nested(47, number(1, 9), nested(2, nested(1, number(1, 4), nested(2, "DRAM"))), number(3, 2))
    by_id = nested(52, number(4, 9), nested(2, number(1, 4), number(2, 8)))
    content = encoded(
        *(at(1, COUNTER, counter_value=2), at(2, COUNTER, counter_value=3)),
        *(at(3, COUNTER, track=2, double_counter_value=-0.5), {"timestamp": 4, "gpu_counter_event": gpu}),
        track(1, name="cpu time", counter={"is_incremental": True, "unit_multiplier": 1000}),
        track(2, name="load", counter={}),
    )
    rows = read(content + nested(1, number(8, 5), nested(12, interned), by_id)).table.to_pylist()
    assert [(row["process"], row["name"], row["value"]) for row in rows] == [
        *(("global", "cpu time", 2000), ("global", "cpu time", 5000), ("global", "load", -0.5)),
        *(("GPU 1", "SM busy", 0.25), ("GPU 2", "DRAM", 8)),
    ]


def legacy(time, phase, name, uuid=1, **more):
    return at(time, None, name, uuid, categories=["net"], legacy_event={"phase": ord(phase), **more})


def test_legacy_events_are_read_by_their_phase(read):
    profile = read(
        *(legacy(1, "X", "whole", duration_us=2), legacy(3, "B", "pair"), legacy(5, "E", None)),
        *(legacy(10, "b", "one", unscoped_id=1), legacy(11, "b", "two", unscoped_id=2)),
        *(
            legacy(12, "e", "one", unscoped_id=1),
            legacy(20, "e", "two", unscoped_id=2),
            legacy(30, "O", "object"),
        ),
    )
    assert times(profile) == {"whole": (1, 2000), "pair": (3, 2), "one": (10, 2), "two": (11, 9)}
    assert (list(by_name(profile, "other")), warning_counts(profile)) == (["object"], {"not-modelled": 1})


def test_rocprofv3_has_its_stated_times_and_launches(read):
    def record(name, category, uuid, drawn, stated):
        values = {"begin_ns": stated[0], "end_ns": stated[1], "corr_id": 4}
        annotations = [{"name": key, "uint_value": value} for key, value in values.items()]
        begin = at(drawn[0], BEGIN, name, uuid, categories=[category], debug_annotations=annotations)
        return begin, at(drawn[1], END, track=uuid)

    profile = read(
        *(track(1, thread={"pid": 5, "tid": 5}), track(2, name="COMPUTE AGENT [2] QUEUE [0] (GPU)")),
        *record("hipGraphLaunch", "hip_api", 1, (1, 5), (1, 5)),
        *record("a", "kernel_dispatch", 2, (10, 18), (10, 20)),
        *record("b", "kernel_dispatch", 2, (18, 30), (16, 30)),
    )
    assert times(profile) == {"hipGraphLaunch": (1, 4), "a": (10, 10), "b": (16, 14)}
    row = by_name(profile)["b"]
    assert [row[key] for key in ("role", "launch", "process")] == ["kernel", "hipGraphLaunch", "GPU agent 2"]
    assert profile.header.sources[0].producer == "rocprofv3"


def test_rocprofv3s_many_streams_are_not_each_compared_with_all_others(read, monkeypatch):
    streams, compared, listed = {f"stream {uuid}": uuid for uuid in range(1, 301)}, [], []
    stated = [{"name": "begin_ns", "uint_value": 1}, {"name": "end_ns", "uint_value": 2}]
    for name, uuid in streams.items():
        begin = at(1, BEGIN, name, uuid, categories=["kernel_dispatch"], debug_annotations=stated)
        listed += track(uuid, name=name), begin, at(2, END, track=uuid)
    monkeypatch.setattr(Place, "__eq__", lambda *pair: compared.append(pair) or tuple.__eq__(*pair))
    rows = by_name(read(*listed))
    assert [(rows[name]["process"], rows[name]["thread"]) for name in streams] == [
        ("GPU", name) for name in streams
    ]
    assert len(compared) < 20 * len(streams)


def test_what_lost_packets_leave_unreadable_is_counted(read):
    profile = read(
        at(1, INSTANT, "kept", packet={"sequence_flags": 1, "previous_packet_dropped": 1}),
        at(2, INSTANT, "lost", packet={"sequence_flags": 2, "previous_packet_dropped": 1}),
        *(at(3, INSTANT, "no snapshot", packet={"timestamp_clock_id": 64}), at(4, INSTANT, name_iid=8)),
    )
    assert list(by_name(profile, "instant")) == ["kept", None]
    assert warning_counts(profile) == {
        "packets-lost": 1,
        "state-lost": 1,
        "unusable-time": 1,
        "unknown-text": 1,
    }


PAIR = encoded(at(1, BEGIN, "s"), at(9, END))


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(PAIR),
        nested(1, nested(133, zstd.compress(PAIR))),
        encoded(at(1, BEGIN, "s"), {"compressed_packets": gzip.compress(encoded(at(9, END)))}),
        b"".join(
            b"\n" + bytes([len(each := one.SerializeToString()) | 128, 128, 128, 0]) + each
            for one in Trace.FromString(PAIR).packet
        ),
    ],
    ids=["gzip", "zstd packet", "mixed", "padded lengths"],
)
def test_every_framing_gives_the_same(read, content):
    assert times(read(content)) == {"s": (1, 8)}


def test_a_cut_file_keeps_its_whole_packets(read):
    for lost in range(1, len(last := encoded(at(20, INSTANT, "cut")))):
        profile = read(PAIR + last[:-lost])
        assert (times(profile), warning_counts(profile)) == ({"s": (1, 8)}, {"cut-short": 1})


LONG_TEXT = {"interned_data": {"debug_annotation_string_values": [{"iid": 1, "str": b"x" * 1000}]}}


def deep(levels):
    annotation = number(4, 1)
    for _ in range(levels):
        annotation = nested(12, annotation)
    return nested(1, number(8, 1), nested(11, number(9, INSTANT), nested(4, annotation)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PAIR + b"\x12\x01\x00" + PAIR, f"byte {len(PAIR)}: the trace is damaged: no packet starts here"),
        (PAIR + PAIR + nested(1, b"\x5a\x7f"), "not sound protobuf"),
        (encoded({"compressed_packets": b"\x78\x9c\x00garbage"}), "cannot be inflated"),
        (encoded({"compressed_packets": zlib.compress(PAIR)[:-6]}), "ends early"),
        (encoded({"compressed_packets": zlib.compress(PAIR[:-1])}), "does not hold whole packets"),
        (
            encoded({"compressed_packets": zlib.compress(encoded({"compressed_packets": b""}))}),
            "holds another",
        ),
        (encoded({"compressed_packets": zlib.compress(PAIR * 1000)}), "a packet holds over"),
        (encoded(*[{"compressed_packets": zlib.compress(PAIR * 200)}] * 9), "expand to over"),
        (encoded({"timestamp": 1, "ftrace_events": {"cpu": 1}}), "no track events"),
        (PAIR + encoded(track(1, name="main (not a timeline) [totals]")), "drawing of totals"),
        (deep(500), "nests over"),
        (
            encoded(LONG_TEXT, *[at(1, INSTANT, debug_annotations=[{"string_value_iid": 1}])] * 30),
            "MiB of text",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals(read, monkeypatch, content, message):
    for name, value in (("EVENT_BYTES", 10_000), ("EXPANSION_GRACE_BYTES", 20_000), ("EXPANSION", 5)):
        monkeypatch.setattr(limits, name, value)
    monkeypatch.setattr(limits, "PACKET_TEXT_BYTES", 20_000)
    with pytest.raises(spanfold.SpanfoldError, match=message):
        read(content)


def test_only_our_own_output_is_called_ours(tmp_path):
    spanfold.read(FIXTURES / "kt/lora.json").write(tmp_path / "kt.pftrace")
    assert is_own((tmp_path / "kt.pftrace").read_bytes())
    assert not is_own(nested(1, nested(50, zlib.compress(PAIR))))


def test_a_drawing_that_is_cut_gives_all_its_totals_or_none(read, tmp_path):
    profile = spanfold.read(FIXTURES / "kt/lora.json")
    profile.write(tmp_path / "kt.pftrace")
    content = (tmp_path / "kt.pftrace").read_bytes()
    assert read(content[:-10]) == profile
    with pytest.raises(spanfold.SpanfoldError, match="cut short"):
        read(content[:1000])


def test_changed_bytes_are_read_or_refused(read):
    content = gzip.decompress(shared("formats/perfetto-in/samples/torch-triton.pftrace").read_bytes())
    seeded, outcomes = random.Random(0), set()
    for _ in range(40):
        changed = bytearray(content)
        changed[seeded.randrange(len(changed))] = seeded.randrange(256)
        try:
            outcomes.add(len(read(bytes(changed)).table) > 0)
        except spanfold.SpanfoldError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_launches_from_several_processes_are_doubted(read):
    calls = [at(1, BEGIN, "launch", uuid, categories=["cuda_runtime"]) for uuid in (1, 2)]
    groups = [track(9, name="job"), *(track(uuid + 4, name=f"rank {uuid}", parent_uuid=9) for uuid in (1, 2))]
    profile = read(*calls, *groups, *(track(uuid, name="main", parent_uuid=uuid + 4) for uuid in (1, 2)))
    assert profile.table["process"].to_pylist() == ["job / rank 1", "job / rank 2"]
    assert "several-processes" in warning_counts(profile)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"local_id": 1}, {"local_id": 1, "uuid": 2}),
        ({"global_id": 1, "id_scope": "x"}, {"global_id": 1, "id_scope": "y"}),
    ],
)
def test_a_legacy_id_holds_only_in_its_process_and_scope(read, first, second):
    profile = read(
        *(track(uuid, thread={"pid": uuid, "tid": uuid}) for uuid in (1, 2)),
        *(legacy(10, "b", "one", **first), legacy(20, "b", "two", **second)),
        *(legacy(30, "e", None, **first), legacy(90, "e", None, **second)),
    )
    assert times(profile) == {"one": (10, 20), "two": (20, 70)}


def test_an_old_thread_descriptor_is_the_track_of_its_sequence(read):
    one, two = ({"trusted_packet_sequence_id": each} for each in (1, 2))
    profile = read(
        one | {"thread_descriptor": {"pid": 1, "tid": 5, "thread_name": "main"}},
        two | {"thread_descriptor": {"pid": 1, "tid": 6}},
        *(at(10, BEGIN, "a", None, one), at(20, BEGIN, "b", None, two)),
        *(at(30, END, None, None, one), at(90, END, None, None, two)),
    )
    assert times(profile) == {"a": (10, 20), "b": (20, 70)}
    assert profile.table["thread"].to_pylist() == ["main", "thread 6"]


@pytest.mark.parametrize(("ends", "lengths"), [("ab", (20, 70)), ("xx", (80, 10)), (["", ""], (80, 10))])
def test_ends_that_name_their_begins_close_those(read, ends, lengths):
    profile = read(at(10, BEGIN, "a"), at(20, BEGIN, "b"), at(30, END, ends[0]), at(90, END, ends[1]))
    assert times(profile) == {"a": (10, lengths[0]), "b": (20, lengths[1])}


def test_a_category_alone_does_not_make_a_trace_rocprofs(read):
    profile = read(at(1, BEGIN, "memcpy", categories=["memory_copy"]), at(2, END))
    assert (profile.header.sources[0].producer, by_name(profile)["memcpy"]["role"]) == ("perfetto", None)


@pytest.mark.parametrize("suffix", ["pftrace", "json"])
def test_tracks_of_one_name_stay_apart_when_written_and_read_back(read, tmp_path, suffix):
    busy = {1: (0, 9), 2: (2, 4), 3: (12, 15)}
    profile = read(
        *(track(uuid, name="io", parent_uuid=9) for uuid in busy),
        track(9, process={"pid": 5}),
        *(at(start, BEGIN, f"read {uuid}", uuid) for uuid, (start, _) in busy.items()),
        *(at(end, END, track=uuid) for uuid, (_, end) in busy.items()),
    )
    profile.write(tmp_path / f"again.{suffix}")
    table = spanfold.read(tmp_path / f"again.{suffix}").table
    assert table["thread"].to_pylist() == ["io", "io #2", "io"]
    assert table["self_ns"].to_pylist() == [9, 2, 3]


def test_a_timeline_from_release_1_0_has_its_ranks_and_their_own_launches(read):
    def rank(number):
        group, host, gpu, main, second, stream = range(10 * number + 10, 10 * number + 16)
        said = [{"name": "correlation", "int_value": 7}, {"name": "Input Dims", "string_value": "[[2],[]]"}]
        yield track(group, name=f"rank {number}", parent_uuid=1)
        yield from (
            track(host, name="python", parent_uuid=group),
            track(gpu, name="GPU 0", parent_uuid=group),
        )
        for uuid, key, process, name, category, start, end in (
            (main, host, host, "op", "cpu_op", 0, 50),
            (second, host, host, "launch", "cuda_runtime", 10, 20),
            (stream, gpu, gpu, "kernel", "kernel", 30, 40),
        ):
            yield track(uuid, name="thread", parent_uuid=process, sibling_merge_key_int=key)
            yield at(start, BEGIN, f"{name} {number}", uuid, categories=[category], debug_annotations=said)
            yield at(end, END, track=uuid)

    content = encoded(*rank(0), *rank(1))
    root = Trace(packet=[track(1, name="kineto profile")]).SerializeToString()
    profile = read(nested(1, nested(50, zlib.compress(root + content))))
    rows = {row["name"]: row for row in profile.table.to_pylist()}
    for each in (0, 1):
        op, launch, kernel = (rows[f"{name} {each}"] for name in ("op", "launch", "kernel"))
        assert (op["rank"], op["process"], op["self_ns"], op["shape"]) == (each, "python", 40, "[[2],[]]")
        assert (kernel["launch_id"], kernel["source_id"]) == (launch["id"], launch["source_id"])
    assert not warning_counts(profile)


@pytest.mark.parametrize("order", ["tt", "td", "dt", "dd"])
def test_our_files_joined_end_to_end_are_refused(read, tmp_path, order):
    timeline = spanfold.Builder("engine")
    timeline.span("request", 0, 10)
    timeline.build().write(tmp_path / "t", to="perfetto")
    spanfold.read(FIXTURES / "kt/lora.json").write(tmp_path / "d", to="perfetto")
    with pytest.raises(spanfold.SpanfoldError, match="joined end to end"):
        read(b"".join((tmp_path / each).read_bytes() for each in order))
