import contextlib
import gzip
import json
import sqlite3
import tempfile

import pytest

import spanfold
from spanfold import SpanfoldError, SpanfoldWarning
from spanfold.producers.runs import runs
from tests.readers.constructed import CUPTI, EPOCH_NS, call, database, global_id, nsys, nvtx, work
from tests.readers.timelines import (
    by_name,
    expected,
    figures,
    first_start_ns,
    notices,
    query,
    read,
    sample,
    top_kernel,
)
from tests.support import samples, shared

GROUPS = {
    ("kernels", "kernel"): "role = 'kernel'",
    ("copies", "copy"): "role = 'copy'",
    ("api_calls", "api"): "role = 'runtime'",
    ("ranges", "range"): "role in ('annotation', 'operator', 'step')",
    ("syncs", "sync"): "role = 'sync' and relation = 'overlap'",
    ("graph_runs", "graph_run"): "role = 'device'",
    ("os_calls", "os_call"): "role is null",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a #1?.sqlite"


@pytest.mark.parametrize("name", samples("formats/nsys/samples/*"))
def test_a_real_export(name):
    profile, wanted = sample(name), expected(name)
    source = profile.header.sources[0]
    found = figures(profile, GROUPS) | {
        "nsys_version": json.loads(source.metadata).get("EXPORT_PRODUCT_VERSION"),
        "session_start_unix_ns": source.base_time_ns,
        "first_kernel_start_ns": first_start_ns(profile, "role = 'kernel'"),
        "top_kernel": top_kernel(profile),
    }
    assert {key: found[key] for key in wanted} == wanted
    assert ("nsys-graph-runs" in notices(profile)) == bool(wanted["graph_runs"])
    assert spanfold.validate(profile) == []


def test_processes_that_run_nccl_are_ranks_and_keep_their_waits():
    profile = sample("formats/nsys/samples/two-ranks-nccl-before.sqlite.gz")
    sql = "select rank, process, count(*) filter (role = 'kernel') from t where basis = 'device' group by all"
    assert sorted(query(profile, sql)) == [(0, "GPU 0", 1993), (1, "GPU 1", 2017)]
    assert "nsys-ranks-numbered" in notices(profile)
    assert query(profile, "select name from t where name like '%op_id%' or name like '%_v7000'") == []


def test_ids_that_are_stored_as_text_find_their_strings(path):
    names = [f"kernel {number}" for number in range(12)]
    kernels = [work(9, 100 * number, number, demangledName=name) for number, name in enumerate(names)]
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(database(**{f"{CUPTI}KERNEL": kernels}))
        connection.executescript("update StringIds set id = cast(id as text)")
        assert read(path, connection.serialize()).table["name"].to_pylist() == names


def test_what_each_table_becomes(path):
    profile = read(path, nsys())
    rows = by_name(profile)
    kernel, operator, mark = rows["gemm"], rows["aten::mm"], rows['a "mark"']
    assert (kernel["start_ns"], kernel["step"], kernel["launch_id"]) == (
        EPOCH_NS + 200,
        4,
        rows["cudaLaunchKernel"]["id"],
    )
    assert (kernel["launch_op"], kernel["launch_shape"]) == ("aten::mm", "[[2, 3], [3, 4]]")
    assert json.loads(kernel["args"]) == {"context": 1, "stream": 7, "correlation": 1, "grid": [2, 1, 1]}
    assert json.loads(operator["args"]) == {
        "seq": 0,
        "op_id": 2,
        "sizes": "[[2, 3], [3, 4]]",
        "input_op_ids": "[(1,0)]",
    }
    assert (mark["kind"], mark["category"], mark["args"]) == ("instant", "mine", '{"payload":0.5}')
    assert (rows["load"]["relation"], rows["load"]["parent_id"]) == ("overlap", None)
    assert rows["Memcpy HtoD (Pinned -> Device)"]["bytes"] == 64
    assert (rows["Context Sync"]["process"], rows["Context Sync"]["thread"]) == ("GPU 0", "all streams")
    assert not notices(profile)
    assert "hunter2" not in f"{profile.header}{rows}"


def test_ids_link_only_within_a_process_and_ranks_are_not_made_up(path):
    calls = [call(8, 0, 1), call(9, 10, 1), call(7, 20, 1)]
    for users in ([8], [8, 9]):
        kernels = [work(pid, 50, 1, demangledName="k") for pid in users]
        profile = read(path, database(**{f"{CUPTI}RUNTIME": calls, f"{CUPTI}KERNEL": kernels}))
        sql = "select c.process, k.rank from t k join t c on (k.source_id, k.launch_id) = (c.source_id, c.id)"
        assert sorted(query(profile, sql)) == [(f"process {pid}", None) for pid in users]


def test_recorded_ranks_and_the_machines_numbers_for_gpus(path):
    content = database(
        **{f"{CUPTI}KERNEL": [work(pid, 50, 1, demangledName="ncclKernel") for pid in (8, 9)]},
        MPI_RANKS=[{"globalTid": global_id(pid, pid), "rank": rank} for pid, rank in ((8, 5), (9, 4))],
        TARGET_INFO_CUDA_DEVICE=[{"pid": pid, "cudaId": 0, "gpuId": pid - 6} for pid in (8, 9)],
    )
    profile = read(path, content)
    assert query(profile, "select rank, process from t") == [(4, "GPU 3"), (5, "GPU 2")]
    assert not notices(profile)


def test_counted_ranks_go_on_from_export_to_export_and_make_no_job(tmp_path):
    for name, start in (("a", 1), ("b", 2), ("copy of b", 2)):
        kernels = [work(pid, start, 1, demangledName="ncclKernel") for pid in (8, 9)]
        (tmp_path / f"{name}.sqlite").write_bytes(database(**{f"{CUPTI}KERNEL": kernels}))
    profile = read(tmp_path)
    assert query(profile, "select rank, start_ns from t") == [(0, 1), (1, 1), (2, 2), (3, 2)]
    assert sorted(runs(profile).values()) == ["a.sqlite"] * 2 + ["b.sqlite"] * 2
    assert spanfold.validate(profile) == []
    assert query(spanfold.cut(profile, ranks=[3]), "select rank, start_ns from t") == [(3, 2)]


def test_ranks_follow_each_process_own_number_for_its_gpu():
    profile = sample("formats/misread/nsys-gpu-order.sqlite")
    assert query(profile, "select rank, process, start_ns from t") == [(0, "GPU 1", 9e6), (1, "GPU 0", 1e6)]


def gpu_labels(profile):
    return [each.labels for each in profile.header.tracks if each.name.startswith("GPU")]


def test_a_gpu_has_one_label_in_all_the_processes_that_use_it(path):
    first, second = gpu_labels(sample("formats/misread/nsys-shared-gpu.sqlite"))
    assert first == second
    assert first.startswith("uuid=")
    gpus = [{"id": gpu, "name": "H100", "uuid": f"serial-{gpu}"} for gpu in (0, 1)]
    found = []
    for pid, gpu in ((7, 0), (8, 0), (9, 1)):
        kernels = {f"{CUPTI}KERNEL": [work(pid, 5, 1, deviceId=gpu)]}
        found += gpu_labels(read(path, database(**kernels, TARGET_INFO_GPU=gpus)))
    assert found[0] == found[1] != found[2]
    assert "serial" not in found[0]
    # NCCL gives each rank a GPU, though each may call it 0.
    kernels = [work(pid, 5, 1, demangledName="ncclKernel") for pid in (8, 9)]
    assert len(set(gpu_labels(read(path, database(**{f"{CUPTI}KERNEL": kernels}))))) == 2


def test_a_backtrace_is_no_second_call():
    profile = sample("formats/misread/nsys-backtrace.sqlite")
    assert query(profile, "select start_ns from t where role = 'runtime'") == [(1000,)]
    assert notices(profile)["nsys-backtraces"].count == 1


def test_a_payload_may_be_a_registered_string(path):
    profile = read(path, database(NVTX_EVENTS=[nvtx(0, 5, "a", jsonTextId='{"n":1}')]))
    assert json.loads(by_name(profile)["a"]["args"]) == {"payload": '{"n":1}'}


def test_a_write_ahead_log_is_read_and_left_as_it_is(tmp_path):
    folder = shared("formats/misread/nsys-wal")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    for name, content in before.items():
        (tmp_path / name).write_bytes(content)
    profile = read(tmp_path)
    assert query(profile, "select count(*) from t where role = 'kernel'") == [(4,)]
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before
    (tmp_path / "run.sqlite-wal").unlink()
    assert read(tmp_path).header.sources[0].id != profile.header.sources[0].id


def test_an_export_that_is_cut_anywhere_is_refused(path):
    cuts = [shared("formats/misread/nsys-cut-in-last-page.sqlite").read_bytes()]
    for content in cuts + [nsys()[:-lost] for lost in (1, 100, 512, 1024, 1500)]:
        with pytest.raises(SpanfoldError, match="cut short"):
            read(path, content)


def test_recorded_ranks_need_no_gpu(path):
    threads = [{"globalTid": global_id(pid, pid)} for pid in (8, 9)]
    ranks = [thread | {"rank": rank} for rank, thread in enumerate(threads)]
    profile = read(path, database(NVTX_EVENTS=[nvtx(0, 5, "a", **each) for each in threads], MPI_RANKS=ranks))
    assert query(profile, "select rank, process from t") == [(0, "process 8"), (1, "process 9")]


@pytest.mark.parametrize("session", [{}, {"TARGET_INFO_SESSION_START_TIME": [{"utcEpochNs": EPOCH_NS}]}])
def test_times_that_the_export_made_unix_time_stay(path, session):
    tables = {
        f"{CUPTI}KERNEL": [work(9, EPOCH_NS + 5, 1)],
        "NVTX_EVENTS": [nvtx(EPOCH_NS, EPOCH_NS + 1, "a")],
    }
    profile = read(path, database(**tables, **session))
    assert query(profile, "select start_ns from t") == [(EPOCH_NS,), (EPOCH_NS + 5,)]
    assert profile.header.sources[0].clock == "unix"


def test_a_loop_inside_a_step_makes_no_steps(path):
    ranges = [nvtx(0, 100, "step 3"), nvtx(10, 20, "iter 0"), nvtx(30, 40, "after")]
    found = query(read(path, database(NVTX_EVENTS=ranges)), "select role, step from t")
    assert found == [("step", 3), ("annotation", 3), ("annotation", 3)]


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        ([0, 1, 2, 0, 1, 2], [0, 1, 2, 3, 4, 5]),
        ([3, 1, 2, 3, 1], [3, 4, 5, 6, 7]),
        ([8, 9, 0, 1], [8, 9, 0, 1]),
    ],
)
def test_a_count_that_starts_again_in_each_epoch_makes_new_steps(path, named, expected):
    ranges = [nvtx(100 * n, 100 * n + 90, f"iteration {number}") for n, number in enumerate(named)]
    inside = [nvtx(100 * n + 10, 100 * n + 20, "forward") for n in range(len(named))]
    profile = read(path, database(NVTX_EVENTS=ranges + inside))
    steps = spanfold.sql(profile, "select step, elapsed_ns from steps order by start_ns").to_pydict()
    assert steps == {"step": expected, "elapsed_ns": [90] * len(named)}
    assert query(profile, "select step from t where name = 'forward'") == [(each,) for each in expected]
    assert ("step-number-repeated" in notices(profile)) == (named != expected)


def test_what_is_skipped_is_counted(path):
    ranges = [
        nvtx(0, None, b"open \xff", binaryData=b"\0\1"),
        nvtx(9, 3, "backwards"),
        nvtx(2**63 - 2, 2**63 - 1, "late"),
        nvtx(0, 1, "", 99),
    ]
    said = [{"severity": 2, "text": "Events were dropped."}, {"severity": 1, "text": "Started."}]
    profile = read(path, database(NVTX_EVENTS=ranges, GPU_METRICS=[{"timestamp": 1}], DIAGNOSTIC_EVENT=said))
    assert query(profile, "select name, duration_ns from t") == [("open \ufffd", None)]
    assert {code: each.count for code, each in notices(profile).items()} == {
        "nsys-nvtx-type": 1,
        "nsys-nvtx-payload": 1,
        "unusable-time": 2,
        "begin-without-end": 1,
        "nsys-tables-skipped": 1,
        "nsys-diagnostic-1": 1,
    }
    assert list(notices(read(path, database()))) == ["no-events"]


def test_a_compressed_export_is_the_same_and_leaves_no_copy(path, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert read(path, nsys()) == read(path, gzip.compress(nsys()))
    assert list(tmp_path.iterdir()) == [path]


def test_a_damaged_page_is_never_read_as_fewer_events(path):
    whole = nsys(NVTX_EVENTS=[nvtx(n, n + 1, "range") for n in range(100)])
    rows = read(path, whole).table.num_rows
    for start in range(512, len(whole), 512):
        try:
            assert read(path, whole[:start] + b"\xff" * 512 + whole[start + 512 :]).table.num_rows == rows
        except SpanfoldError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (nsys()[:-600], "cut short or damaged"),
        (gzip.compress(nsys())[:-30], "cut short"),
        (database(NVTX_EVENTS=[nvtx("soon", 5, "a")]), "damaged"),
        (database().replace(b"StringIds", b"Customers"), "no export of Nsight Systems"),
        (b"NVIDIA Tegra Profiler Report 2025", "nsys export --type sqlite"),
    ],
    ids=range(5),
)
def test_refusals(path, content, cause):
    with pytest.raises(SpanfoldError, match=cause):
        read(path, content)


def test_a_report_beside_its_export_is_left_out(tmp_path):
    (tmp_path / "a.sqlite").write_bytes(nsys())
    (tmp_path / "a.nsys-rep").write_bytes(b"closed")
    with pytest.warns(SpanfoldWarning, match="a.nsys-rep: left out"):
        assert len(spanfold.read(tmp_path).header.sources) == 1
