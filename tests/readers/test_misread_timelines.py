"""Timelines that are easy to misread. The figures come with the samples, or from the events here."""

import gzip
import json
import shutil

import pytest

import spanfold
from spanfold.producers.runs import runs
from spanfold.readers.input.locate import expand
from tests.readers.chrome.test_dialects import declared
from tests.readers.constructed import message, plane, xplane
from tests.readers.timelines import by_name, notices, query, read, sample
from tests.support import FIXTURES, samples, shared
from tests.traces import event, kernel, profile_of, span

MISREAD = "formats/misread/"
BY_BASIS = "select basis, sum(self_ns) from t where kind = 'span' and relation = 'part' group by 1 order by 1"
WORK = "role in ('kernel', 'copy', 'device') and relation = 'part'"
LAUNCHES = "select k.name, l.name from t k left join t l on l.id = k.launch_id where k.basis = 'device'"


@pytest.mark.parametrize("name", ["rocprof-v1-results", "unitrace-kernels", "ort-kernels-after-fence"])
def test_dialects_have_their_expected_rows(name):
    wanted = json.loads(shared(f"{MISREAD}expected.json").read_bytes())[f"{name}.json"]
    profile = sample(f"{MISREAD}{name}.json")
    assert list(map(list, query(profile, wanted["sql"]))) == wanted["rows"]
    assert all(launch for _, launch in query(profile, LAUNCHES))
    assert not notices(profile)
    assert spanfold.validate(profile) == []


@pytest.mark.parametrize(
    "name",
    [
        *(each for each in samples("formats/wild/*.json") if "expected" not in each and "shape" not in each),
        *(f"{MISREAD}{each}.json" for each in ("rocprof-v1-results", "unitrace-kernels", "cuda-event")),
        *(f"{MISREAD}{each}.json" for each in ("ort-kernels-after-fence", "tf1-gap-inside-host-op")),
    ],
)
def test_a_trace_means_the_same_after_perfetto_and_then_json(name, tmp_path):
    columns = "name, process[:5], role, basis, relation, self_ns, launch_op, launch_id is null"
    sql = f"select {columns} from t where kind = 'span' order by all"
    profile = sample(name)
    wanted = query(profile, sql)
    for file in ("a.json", "b.pftrace", "c.json"):
        profile.write(tmp_path / file)
        profile = read(tmp_path / file)
        assert query(profile, sql) == wanted


def test_the_first_rocprof_counts_each_thing_once_and_to_the_nanosecond(tmp_path):
    names = {0: "Markers and Ranges", 1: "COPY", 2: "CPU HIP API", 3: "CPU HSA API", 7: "GPU1"}
    exact = {"dev-id": "1", "BeginNs": "30900", "EndNs": "33800"}
    events = [
        *(each for pid, name in names.items() for each in declared(pid, name)),
        *(span("step 3", 0, 100, pid=0), span("hipLaunchKernel", 10, 8, pid=2), span("hsa_x", 11, 2, pid=3)),
        *(span("k", 30, 2, pid=7, tid=4, args=exact), span("k again", 30, 3, pid=7)),
        span("<barrier packet>", 34, 9, pid=7, args={"dev-id": "1"}),
        span("CopyDeviceToHost", 50, 5, pid=1, args={"dev-id": "1"}),
        *(event("s", "dep", 14, pid=2, id=1), event("t", "dep", 30, pid=7, tid=4, id=1)),
    ]
    profile = profile_of(tmp_path, events)
    assert query(profile, BY_BASIS) == [("device", 2900 + 5000), ("wall", 8000)]
    assert query(profile, f"select process, start_ns, step from t where {WORK}") == [
        ("GPU 1", 30_900, 3),
        ("GPU 1", 50_000, None),
    ]


def test_unitrace_commands_that_are_no_kernels(tmp_path):
    names = ("gemm", "zeCommandListAppendMemoryCopy(M2D)[64]", "zeCommandListAppendBarrier")
    events = [span(name, 10 * at, 5, cat="gpu_op", pid=2) for at, name in enumerate(names)]
    profile = profile_of(tmp_path, [*events, *declared(2, "RANK 1 DEVICE<a>0:3:0:0")])
    assert profile.table["role"].to_pylist() == ["kernel", "copy", "sync"]


@pytest.mark.parametrize(
    ("events", "count"),
    [
        ([*declared(2, "GPU0"), span("a", 0, 5, pid=2, cat="x"), span("b", 0, 5, cat="x")], 1),
        ([*declared(2, "app", {1: "Stream 7"}), span("a", 0, 5, pid=2, tid=1, cat="x")], 1),
        ([span("a", 0, 5, cat="gpu_kernel"), span("b", 9, 5, cat="gpu_kernel")], 2),
        ([span("a", 0, 5, cat="upstream"), kernel("k", 0, 5)], 0),
        ([*declared(2, "GPU Process", {1: "CrGpuMain"}), span("a", 0, 5, pid=2, tid=1, cat="gpu")], 0),
    ],
    ids=range(5),
)
def test_what_looks_like_an_unknown_writers_device_work_is_reported(tmp_path, events, count):
    assert getattr(notices(profile_of(tmp_path, events)).get("device-like"), "count", 0) == count


def test_onnx_runtime_sessions_are_no_operators():
    names = spanfold.summary(sample("formats/ort/samples/inception-1.17.json.gz"), by="op")[
        "name"
    ].to_pylist()
    assert next(name for name in names if name != "(no operator)") == "Conv"


def test_a_cuda_event_is_no_work():
    assert query(sample(f"{MISREAD}cuda-event.json"), f"select name from t where {WORK}") == [("a",), ("b",)]


def test_a_wait_for_an_event_on_mtia_is_no_work():
    name = "formats/kineto/traces/mtia-inference.json.gz"
    events = json.loads(gzip.decompress(shared(name).read_bytes()))["traceEvents"]
    work = [e for e in events if e.get("cat") == "mtia_ccp_events" and not e["name"].startswith("event_")]
    [found] = spanfold.sql(sample(name), "select count(*) as n, sum(duration_ns) as ns from work").to_pylist()
    assert found == {"n": len(work), "ns": sum(round(each["dur"] * 1000) for each in work)}


def test_ranges_of_hardware_counters_are_no_measured_time(tmp_path):
    ranges = [kernel("sgemm", start, 500) | {"cat": "cuda_profiler_range"} for start in (0, 500)]
    profile = profile_of(tmp_path, [span("aten::mm", 0, 1000), *ranges])
    assert query(profile, "select count(*), sum(counted_ns) from t where basis = 'device'") == [(2, None)]
    assert (notices(profile)["untimed-ranges"].count, len(spanfold.device_summary(profile))) == (2, 0)


def test_tensorflow_gives_no_launch_where_its_time_is_in_doubt():
    sql = f"select launch_op, launch_id is not null from t where {WORK}"
    found = query(sample(f"{MISREAD}tf1-gap-inside-host-op.json"), sql)
    assert found == [("Conv2D", True), ("Conv2D", False), ("Relu", True)]


@pytest.mark.parametrize(("name", "copies"), [("streams", []), ("queues", [("GPU agent 2", "copy", 1e6)])])
def test_rocpd_work_is_on_the_gpu_that_its_args_name(name, copies):
    sql = f"select process, role, sum(duration_ns) from t where {WORK} group by all order by all"
    kernels = [(f"GPU agent {agent}", "kernel", 4e6) for agent in (2, 3)]
    assert query(sample(f"{MISREAD}rocpd-{name}.pftrace"), sql) == copies + kernels


def test_old_perfetto_events_have_their_own_times(tmp_path):
    assert query(sample(f"{MISREAD}perfetto-event-times.pftrace"), "select start_ns, duration_ns from t") == [
        (1e6, 2e6)
    ]
    packets = [(44, message((1, 5), (2, 5), (6, 100)))]
    packets += [(11, message(time, (9, 3), (23, "a"))) for time in ((1, 10), (16, 7), (1, 5))]
    content = b"".join(message((1, message((10, 1), each))) for each in packets)
    assert query(read(tmp_path / "a.pftrace", content), "select start_ns from t") == [
        (7e3,),
        (110e3,),
        (115e3,),
    ]


def test_xla_scope_ids_are_no_metadata():
    assert "Scope" not in sample(f"{MISREAD}xla-scopes.xplane.pb").header.sources[0].metadata


def test_a_gpus_memory_is_that_of_all_its_allocators(tmp_path):
    sql = """select args->>'Device Type', args->>'Device Id', (args->>'Total Allocated')::bigint from t"""
    found = query(sample(f"{MISREAD}xla-allocators.xplane.pb"), sql)
    assert found == [("1", "0", 1 << 30), ("1", "0", 3 << 30)]
    totals = (
        (3, "GPU_0_bfc", 2),
        (0, "GPU_0_bfc", 8),
        (1, "GPU_1_bfc", 5),
        (2, "GPU_collectivememory_0_bfc", 1),
    )
    events = [
        ("MemoryAllocation", 1000 * time, 0, {"allocator_name": name, "bytes_allocated": total})
        for time, name, total in totals
    ]
    found = query(read(tmp_path / "a.xplane.pb", plane("/host:CPU", {"main": events})), sql)
    assert [total for _, _, total in found] == [8, 5, 9, 3]


def test_a_stream_that_xla_calls_overhead_holds_work(tmp_path):
    profile = sample(f"{MISREAD}xla-overhead-line.xplane.pb")
    assert query(profile, f"select sum(duration_ns) from t where {WORK}") == [(2e6,)]
    assert by_name(profile)["OVERHEAD"]["role"] == "overhead"
    events = declared(1, "/device:GPU:0", dict.fromkeys((13, 0xDEADBEEF + 6), "CUPTI overhead"))
    events += [span("gemm", 0, 5, pid=1, tid=13, args={"correlation_id": "1"})]
    events += [span("OVERHEAD", 9, 5, pid=1, tid=tid) for tid in (13, 0xDEADBEEF + 6)]
    assert query(profile_of(tmp_path, events), f"select name from t where {WORK}") == [("gemm",)]


def test_a_whole_graph_in_an_xplane_is_reported():
    [notice] = notices(sample(f"{MISREAD}xla-graph-run.xplane.pb")).values()
    assert "leave out its kernels" in notice.message


def test_a_folder_above_two_xplane_recordings_holds_two_runs(tmp_path):
    for folder, content in (("1", xplane()), ("2", (FIXTURES / "xplane/vm.xplane.pb").read_bytes())):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "vm.xplane.pb").write_bytes(content)
    assert sorted(runs(read(tmp_path)).values()) == ["1", "2"]


@pytest.mark.parametrize("suffix", [".json", ".pftrace"])
def test_a_rank_that_spanfold_wrote_stays_unless_another_file_may_hold_it(tmp_path, suffix):
    folder = shared(f"{MISREAD}rank-slimmed")
    assert [each.rank for each in read(folder).header.sources] == [0, 1]
    shutil.copy(folder / "r0.json", tmp_path)
    for rank in ("r0", "r1"):
        read(folder / f"{rank}.json").write(tmp_path / f"drawn-{rank}{suffix}")
    assert [each.name for each in read(tmp_path).header.sources] == ["r0.json", f"drawn-r1{suffix}"]


@pytest.mark.parametrize("name", ["triton", "nccl-train", "qwen-h100"])
def test_pytorchs_two_exports_are_one_recording(tmp_path, name):
    shutil.copy(shared(f"formats/kineto/traces/{name}.json.gz"), tmp_path)
    for each in ("triton", "nccl-train", "qwen-h100"):
        shutil.copy(shared(f"formats/perfetto-in/samples/torch-{each}.pftrace"), tmp_path)
    with pytest.warns(spanfold.SpanfoldWarning, match=f"torch-{name}.pftrace: left out"):
        assert len(expand([str(tmp_path)])) == 3
