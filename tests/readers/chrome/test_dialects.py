"""Each producer's Chrome JSON counts every duration once."""

import gzip
import json
from collections import Counter

import duckdb
import pytest

import spanfold
from tests.support import LOSSES, cli, perfetto_sql, samples, shared
from tests.traces import by_name, event, kernel, launch, profile_of, read_quietly, span, warning_counts

WILD = [name for name in samples("formats/wild/*.json") if not name.endswith("expected.json")]


def declared(pid, name, tid=None, labels=None):
    events = [{"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}]
    if labels:
        events.append({"ph": "M", "name": "process_labels", "pid": pid, "args": {"labels": labels}})
    for number, thread in (tid or {}).items():
        events.append({"ph": "M", "name": "thread_name", "pid": pid, "tid": number, "args": {"name": thread}})
    return events


def device_time(profile):
    rows = profile.table.to_pylist()
    return sum(r["duration_ns"] for r in rows if (r["basis"], r["relation"]) == ("device", "part"))


@pytest.mark.parametrize("name", WILD)
def test_files_shaped_like_those_in_bug_reports(name, tmp_path):
    path = shared(name)
    expected = json.loads(shared("formats/wild/expected.json").read_text())[path.name]
    if "sql" not in expected:
        result = cli("summary", path)
        assert all(word in result.stderr.replace(path.name, "") for word in expected["message_mentions"])
        return
    profile = spanfold.read(path, strict=True)
    profile.write(tmp_path / "again.json")
    for each in (profile, spanfold.read(tmp_path / "again.json", strict=True)):
        assert spanfold.validate(each) == []
        found = duckdb.from_arrow(each.table).query("t", expected["sql"]).fetchall()
        assert list(map(list, found)) == expected["rows"]


@pytest.mark.parametrize("name", samples("formats/ort/samples/*"))
def test_real_onnx_runtime_profiles(name, tmp_path):
    path = shared(name)
    profile = spanfold.read(path, strict=True)
    query = """select count(*) as spans, sum(duration_ns) as span_ns, count(distinct track_id) as threads,
        count(*) filter (role = 'step') as runs, sum(duration_ns) filter (role = 'step') as run_ns,
        count(*) filter (role = 'operator') as nodes, sum(duration_ns) filter (role = 'operator') as node_ns,
        count(*) filter (name like '%_fence_%') as fences, count(*) filter (role = 'kernel') as kernels,
        (select {'name': op, 'calls': count(*), 'ns': sum(duration_ns)} from t where op is not null
            group by op order by sum(duration_ns) desc limit 1) as top_op from t"""
    result = duckdb.from_arrow(profile.table).query("t", query)
    expected = json.loads(shared("formats/ort/expected.json").read_text())[path.name]
    assert dict(zip(result.columns, result.fetchall()[0], strict=True)) == expected

    written = json.loads(gzip.decompress(path.read_bytes()))
    runs = sorted((e["ts"], e["ts"] + e["dur"]) for e in written if e["name"] == "model_run")
    steps = Counter(
        (e["name"].removesuffix("_kernel_time"), number)
        for e in written
        for number, (start, end) in enumerate(runs)
        if e["name"].endswith("_kernel_time") and start <= e["ts"] < end
    )
    assert Counter((r["name"], r["step"]) for r in profile.table.to_pylist() if r["op"]) == steps
    profile.write(tmp_path / "t.pftrace")
    losses, [slices] = perfetto_sql(tmp_path / "t.pftrace", LOSSES, "select count(*) as n from slice")
    assert (losses, slices["n"]) == ([], len(written))


def test_onnx_runtime_kernels_go_to_the_node_written_before_them(tmp_path):
    def node(ts, size):
        args = {"op_name": "MatMul", "input_type_shape": [{"float": [size]}]}
        return span("/m/layers.3/mm_kernel_time", ts, 5, cat="Node", args=args)

    def work(name, ts, stream):
        args = {"parent_name": "/m/layers.3/mm_kernel_time", "stream": stream}
        return span(name, ts, 20, cat="Kernel", pid=-1, tid=-1, args=args)

    events = [node(10, 1), work("first", 30, "7"), node(20, 2), work("MemcpyDeviceToHost", 60, "9")]
    spans = by_name(profile_of(tmp_path, events))
    found = [
        [spans[name][column] for column in ("role", "process", "thread", "launch_op", "launch_shape")]
        for name in ("first", "MemcpyDeviceToHost")
    ]
    assert found == [
        ["kernel", "GPU", "stream 7", "/m/layers.3/mm", '[{"float":[1]}]'],
        ["copy", "GPU", "stream 9", "/m/layers.3/mm", '[{"float":[2]}]'],
    ]
    assert spans["/m/layers.3/mm"]["layer"] == 3


def test_concurrent_runs_keep_their_own_nodes(tmp_path):
    events = [span("model_run", ts, 50, cat="Session", tid=tid) for ts, tid in ((10, 1), (20, 2))]
    events += [span(f"n{tid}_kernel_time", 30, 5, cat="Node", tid=tid) for tid in (1, 2)]
    spans = by_name(profile_of(tmp_path, events))
    assert (spans["n1"]["step"], spans["n2"]["step"]) == (0, 1)


def test_a_long_run_keeps_the_nodes_that_start_after_a_short_one(tmp_path):
    runs = [span("model_run", ts, dur, cat="Session", tid=ts) for ts, dur in ((1, 90), (2, 5))]
    nodes = [
        span(f"{name}_kernel_time", ts, 1, cat="Node", tid=9)
        for name, ts in zip("abcd", (0, 3, 50, 95), strict=True)
    ]
    spans = by_name(profile_of(tmp_path, runs + nodes))
    assert [spans[name]["step"] for name in "abcd"] == [None, 1, 0, None]


def test_ascend_counts_a_collective_once_and_no_wait(tmp_path):
    def task(name, ts, dur, kind):
        return span(name, ts, dur, pid=2, tid=5, args={"Task Type": kind})

    events = [
        *declared(2, "Ascend Hardware", labels="NPU 3"),
        *declared(3, "Communication", {1: "Group 0 Communication", 2: "Plane 0"}, "NPU 3"),
        *(
            task("MatMul", 10, 30, "AI_CORE"),
            task("wait", 40, 5, "EVENT_WAIT"),
            task("dma", 52, 6, "SDMA_SQE"),
        ),
        *(span("hcom_allReduce__1", 50, 20, pid=3), span("Memcpy", 52, 6, pid=3, tid=2)),
    ]
    profile = profile_of(tmp_path, events)
    assert device_time(profile) == 50_000
    assert spanfold.device_summary(profile).select(["device", "busy_ns"]).to_pylist() == [
        {"device": "NPU 3", "busy_ns": 50_000}
    ]


def test_tensorflow_streams_are_one_device_and_gathered_lanes_count_when_alone(tmp_path):
    def op(name, pid, ts, dur):
        return span(name, ts, dur, pid=pid, tid=0, cat="Op", args={"name": f"net/{name}", "op": name})

    names = ["/job:a/device:GPU:0", *(f"/device:GPU:0/{n}" for n in ("stream:all", "stream:7", "memcpy"))]
    events = [each for pid, name in enumerate(names) for each in declared(pid, f"{name} Compute")]
    events += [op("Conv", 0, 1, 2), op("Conv", 1, 5, 10), op("Conv", 2, 5, 10), op("MEMCPYHtoD", 3, 10, 20)]
    profile = profile_of(tmp_path, events)
    assert device_time(profile) == 30_000
    assert spanfold.device_summary(profile)["busy_ns"].to_pylist() == [25_000]
    assert [r["launch_op"] for r in profile.table.to_pylist() if r["role"] == "kernel"] == ["Conv"]


def test_legacy_torch_counts_an_operator_inside_another_once(tmp_path):
    events = [span("linear", 0, 9, pid="CPU functions")]
    events += [
        span(name, ts, dur, pid="CUDA functions", tid=1)
        for name, ts, dur in (("linear", 5, 90), ("addmm", 9, 80))
    ]
    profile = profile_of(tmp_path, events)
    assert (device_time(profile), by_name(profile)["addmm"]["process"]) == (90_000, "GPU 1")


def test_xla_steps_are_counted_on_through_epochs(tmp_path):
    steps = [span("train", 10 * n, 9, args={"step_num": str(n % 2)}) for n in range(4)]
    profile = profile_of(tmp_path, [*declared(1, "/host:CPU"), *steps])
    assert profile.table["step"].to_pylist() == [0, 1, 2, 3]


def test_xla_streams_and_tpu_operations_are_the_work(tmp_path):
    events = [
        *declared(1, "/host:CPU"),
        *declared(2, "host-1 /device:GPU:0", {1: "Stream #14(Compute)", 2: "XLA Ops", 3: "Steps"}),
        *declared(3, "/device:TPU:0", {1: "XLA Ops", 2: "XLA Modules"}),
        span("train", 0, 50, args={"step_num": "4"}),
        span("$f.py:1 g", 1, 40),
        span("cuLaunch", 2, 1, args={"correlation_id": "12"}),
        span("gemm", 60, 10, pid=2, args={"correlation_id": "12", "hlo_op": "dot.1"}),
        span("copy", 75, 2, pid=2, args={"memcpy_details": "kind_src:pinned size:4096 dest:0"}),
        *(span("dot.1", 60, 10, pid=2, tid=2), span("4", 60, 17, pid=2, tid=3)),
        *(span("while", 0, 30, pid=3), span("fusion", 1, 20, pid=3), span("jit_f", 0, 30, pid=3, tid=2)),
    ]
    profile = profile_of(tmp_path, events)
    spans = by_name(profile)
    assert device_time(profile) == 32_000
    assert [spans["gemm"][column] for column in ("launch", "step", "op")] == ["cuLaunch", 4, "dot.1"]
    assert (spans["copy"]["role"], spans["copy"]["bytes"], spans["$f.py:1 g"]["role"]) == (
        "copy",
        4096,
        "function",
    )


def test_only_a_loop_on_a_tpu_gives_up_its_time(tmp_path):
    events = [
        *declared(1, "/device:TPU:0", {1: "XLA Ops", 2: "Sparse Core Ops"}),
        *(span("add", 0, 10), span("bitcast", 10, 0), span("gather", 0, 4, tid=2)),
        *(
            span(name, ts, dur, args={"hlo_category": name})
            for name, ts, dur in [("fusion", 20, 9), ("copy", 21, 1)]
        ),
        span("while.3", 20, 30, args={"hlo_category": "while"}),
    ]
    profile = profile_of(tmp_path, events)
    assert (device_time(profile), warning_counts(profile)) == (24_000, {})
    unknown = profile_of(tmp_path, [*declared(1, "/device:NPU:0", {1: "Queue"}), span("k", 0, 5)])
    assert warning_counts(unknown) == {"xla-no-work-lines": 1}


def test_tensorflow_streams_named_by_their_context(tmp_path):
    events = [*declared(1, "/gpu:1 (Tesla V100)/context#0/stream#1 Compute"), span("k", 0, 5, cat="Op")]
    profile = profile_of(tmp_path, events)
    assert (device_time(profile), by_name(profile)["k"]["process"]) == (5000, "GPU 1")


def test_async_ids_are_compared_whole(tmp_path):
    edges = [("b", "a,b"), ("b", "a,c"), ("e", "a,b"), ("b", 7), ("e", "7"), ("e", "a,c")]
    profile = profile_of(tmp_path, [event(ph, "r", ts, id=id) for ts, (ph, id) in enumerate(edges)])
    assert profile.table["duration_ns"].to_pylist() == [2000, 4000, 1000]


def test_a_host_callback_holds_no_kernel(tmp_path):
    spans = by_name(
        profile_of(tmp_path, [kernel("callback", 0, 30, cat="graph_host_node"), kernel("k", 5, 3)])
    )
    assert (spans["callback"]["self_ns"], spans["k"]["parent"]) == (30_000, None)


def test_clang_headers_are_not_counted_again(tmp_path):
    source = [event(ph, "Source", ts, cat="Source", id=0) for ph, ts in (("b", 1), ("e", 50))]
    events = [*source, span("Frontend", 0, 80), span("Total Source", 0, 49, tid=2, args={"count": -1})]
    profile = profile_of(tmp_path, events, beginningOfTime=5)
    assert [r["duration_ns"] for r in profile.table.to_pylist() if r["relation"] == "part"] == [80_000]
    assert spanfold.validate(profile) == []


def test_clang_sums_are_totals():
    total = by_name(spanfold.read(shared("formats/wild/clang-time-trace-totals.json")), "total")[
        "Total Frontend"
    ]
    assert (total["start_ns"], total["duration_ns"], total["calls"]) == (None, 60_000_000, 1)


def test_newer_kineto_categories(tmp_path):
    events = [
        *(
            launch("cudaGraphLaunch", 1, 1, 5),
            kernel("k", 5, 10, 5),
            kernel("callback", 15, 99, 5, cat="graph_host_node"),
        ),
        *(kernel("wait", 120, 3, cat="xpu_sync"), span("xccl::allreduce", 3, 1, cat="collective_comm")),
        kernel("allreduce", 130, 7, cat="collective_comm"),
    ]
    spans = by_name(profile_of(tmp_path, events))
    assert {name: (row["role"], row["basis"], row["relation"]) for name, row in spans.items()} == {
        "cudaGraphLaunch": ("runtime", "wall", "part"),
        "k": ("kernel", "device", "part"),
        "callback": (None, "wall", "part"),
        "wait": ("sync", "device", "overlap"),
        "xccl::allreduce": ("operator", "wall", "part"),
        "allreduce": ("kernel", "device", "part"),
    }


def test_server_annotations_are_steps_once(tmp_path):
    names = ["execute_context_0(0)_generation_4(4)", "step[DECODE bs=4]", "step[EXTEND bs=1 toks=9]"]
    events = [
        span(n, ts, dur, cat="user_annotation")
        for n, ts, dur in zip(names, (10, 11, 40), (20, 5, 9), strict=True)
    ]
    spans = by_name(profile_of(tmp_path, [*events, launch("call", 41, 1, 3), kernel("k", 90, 1, 3)]))
    found = [(spans[name]["role"], spans[name]["step"]) for name in (*names, "k")]
    assert found == [("step", 0), ("annotation", 0), ("step", 1), ("kernel", 1)]


@pytest.mark.parametrize("written", ["17", "0x1f", "017", 2**63 + 5, 7.0])
def test_correlation_ids_however_they_are_written(tmp_path, written):
    events = [each for n in range(40) for each in (launch("other", n, 1, "5"), kernel("rest", n + 1, 1, 5))]
    spans = by_name(
        profile_of(tmp_path, [launch("call", 50, 1, written), kernel("k", 55, 1, written), *events])
    )
    assert (spans["k"]["launch"], spans["rest"]["launch"]) == ("call", "other")


def test_a_huge_correlation_leaves_the_shape(tmp_path):
    path = tmp_path / "t.json"
    path.write_text(
        json.dumps([span("a", 1, 1, args={"correlation": 1.5, "Input Dims": [[2]]})]).replace("1.5", "1e400")
    )
    row = by_name(spanfold.read(path))["a"]
    assert (row["correlation_id"], row["shape"]) == (None, "[[2]]")


@pytest.mark.parametrize(
    "base", ["1751410836000000001.0", '"1751410836000000001"', "1.751410836000000001e18"]
)
def test_a_base_time_is_exact_however_it_is_written(tmp_path, base):
    path = tmp_path / "t.json"
    path.write_text(f'{{"baseTimeNanoseconds": {base}, "traceEvents": [{json.dumps(span("a", 1, 1))}]}}')
    assert by_name(spanfold.read(path))["a"]["start_ns"] == 1751410836000001001


def test_arrows_by_bind_id_are_drawn_once(tmp_path):
    events = [
        span("post", 1, 5, bind_id="0x7", flow_out=True, tts=3),
        span("relay", 10, 5, tid=2, bind_id="0x7", flow_in=True, flow_out=True),
        span("run", 20, 5, tid=3, bind_id="0x7", flow_in=True),
    ]
    profile = profile_of(tmp_path, events)
    assert by_name(profile)["post"]["extra"] == '{"tts":3}'
    arrows = """select a.name as a, b.name as b
        from flow join slice a on a.id = slice_out join slice b on b.id = slice_in"""
    for name in ("t.pftrace", "t.json"):
        profile.write(tmp_path / name)
        assert perfetto_sql(tmp_path / name, arrows) == [
            [{"a": "post", "b": "relay"}, {"a": "relay", "b": "run"}]
        ]


def test_what_is_not_modelled_is_counted_by_every_command(tmp_path):
    profile = profile_of(tmp_path, [span("a", 1, 5), event("N", "object", 2), event("P", "sample", 3), {}])
    assert warning_counts(profile) == {"unknown-phase": 2}
    profile.write(tmp_path / "t.parquet")
    for source in (tmp_path / "trace.json", tmp_path / "t.parquet"):
        for command in (["summary"], ["diff", source], ["report", "-o", tmp_path / "t.html"]):
            assert "phase N, P" in cli(command[0], source, *command[1:]).stderr


def test_repeated_metadata_is_kept_once_and_counted(tmp_path):
    names = [event("M", "process_name", ts, args={"name": "ab"[ts % 2]}) for ts in range(5001)]
    profile = profile_of(tmp_path, [span("a", 1, 1), *names])
    [source] = profile.header.sources
    assert [json.loads(each)["args"]["name"] for each in source.metadata_events] == ["b", "a"]
    assert (source.metadata_repeats, source.warnings, by_name(profile)["a"]["process"]) == (4999, (), "a")


def test_no_track_is_without_a_process_or_without_events():
    profile = read_quietly(shared("formats/kineto/traces/alexnet.json.gz"))
    used = set(profile.table["track_id"].to_pylist())
    assert all(t.id in used for t in profile.header.tracks if t.parent_id is not None)
    assert "(no process)" not in [track.name for track in profile.header.tracks]
