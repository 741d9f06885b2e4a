import contextlib
import gzip
import json
import sqlite3

import pytest

import spanfold
from spanfold import SpanfoldError
from tests.readers.constructed import database, rocprof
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
from tests.support import shared

GROUPS = {
    ("kernels", "kernel"): "role = 'kernel'",
    ("copies", "copy"): "role = 'copy'",
    ("api_calls", "api"): "role = 'runtime'",
    ("ranges", "range"): "role = 'annotation'",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "9_results.json"


def test_the_real_file():
    name = "formats/rocprof/samples/mi350-pytorch-kernels.json.gz"
    profile, wanted = sample(name), expected(name)
    [(queues, streams)] = query(
        profile, "select count(distinct thread), count(distinct args->>'stream') from t"
    )
    found = figures(profile, GROUPS) | {
        "queues": queues,
        "streams": streams,
        "top_kernel": top_kernel(profile),
    }
    found["first_kernel_start_ns"] = first_start_ns(profile)
    assert {key: found[key] for key in wanted} == wanted
    assert not notices(profile)


def test_calls_markers_and_copies(path):
    profile = read(path, rocprof())
    rows = by_name(profile)
    assert query(
        profile, "select name, process, thread, launch_id, step, bytes from t where basis = 'device'"
    ) == [
        ("gemm", "GPU 1", "queue 3", rows["hipLaunchKernel"]["id"], 2, None),
        ("DEVICE_TO_HOST", "GPU 1", "copies", rows["hipMemcpy"]["id"], 2, 64),
    ]
    assert json.loads(rows["gemm"]["args"])["grid"] == [4, 1, 1]
    assert (rows["step 2"]["self_ns"], rows["done"]["kind"]) == (30, "instant")
    assert "hunter2" not in str(profile.header)
    assert spanfold.validate(profile) == []


def test_each_process_is_a_source(path):
    assert query(read(path, rocprof(2)), "select count(launch_id) from t group by source_id") == [(2,), (2,)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_was_saved_again(path, encoding):
    text = json.dumps(json.loads(rocprof()), indent=2).replace("\n", "\r\n")
    again, clean = read(path, text.encode(encoding)).table, read(path, rocprof()).table
    assert again.drop_columns("source_id") == clean.drop_columns("source_id")


def test_a_cut_file_gives_every_whole_record(path):
    whole = rocprof()
    lists = json.loads(whole)["rocprofiler-sdk-tool"][0]["buffer_records"].values()
    records = [json.dumps(record, separators=(",", ":")).encode() for each in lists for record in each]
    for end in range(whole.index(records[0]) + len(records[0]), len(whole), 37):
        profile = read(path, whole[:end])
        assert profile.table.num_rows == sum(record in whole[:end] for record in records)
        assert "cut-short" in notices(profile)


def test_other_lists_are_counted(path):
    profile = read(path, rocprof().replace(b"memory_copy", b"memory_allocation"))
    assert "memory_allocation (1 record)" in notices(profile)["rocprof-lists-skipped"].message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"// run 1\n" + rocprof(), "not JSON as rocprofv3 writes it"),
        (rocprof()[:99], "ends before its first record"),
        (rocprof().replace(b'"pid":9', b'"pid":,'), "not JSON as rocprofv3 writes it"),
        (rocprof().replace(b":200", b':"x"'), "a record is damaged"),
        (
            database(rocpd_metadata_0a=[{"tag": "schema_version", "value": "4.0.0"}]),
            "schema is 4.0.0.*rocpd convert -i .* --output-format csv",
        ),
        (database(rocpd_op=[{"start": 1}]), "rpd2tracing"),
    ],
    ids=range(6),
)
def test_refusals(path, content, cause):
    with pytest.raises(SpanfoldError, match=cause):
        read(path, content)


def test_records_are_the_same_wherever_the_chunks_of_the_file_end(path, monkeypatch):
    document = json.loads(rocprof(2))
    for process in document["rocprofiler-sdk-tool"]:
        process["buffer_records"] = {key: each * 9 for key, each in process["buffer_records"].items()}
    whole = read(path, json.dumps(document).encode())
    assert whole.table.num_rows == 2 * 9 * 6
    for size in (97, 700, 1500):
        monkeypatch.setattr("spanfold.readers.input.CHUNK_BYTES", size)
        assert read(path).table == whole.table


def test_work_with_a_ranges_id_has_its_step_and_no_launch():
    profile = sample("formats/misread/rocprof-markers.json")
    sql = "select step, duration_ns, launch_id from t where role = 'kernel'"
    assert query(profile, sql) == [(0, 7_000_000, None), (1, 7_000_000, None)]


ROCPD = "formats/rocpd/samples/"


def all_figures(profile):
    def one(value, condition):
        return query(profile, f"select {value} from t where {condition}")[0][0]

    ranges = "kind = 'span' and role in ('annotation', 'step')"
    by_gpu = "select process[5:], sum(duration_ns) from t where role = 'kernel' group by 1"
    top = top_kernel(profile) or {}
    return figures(profile, GROUPS | {("ranges", "range"): ranges}) | {
        "kernels_with_a_range_id": one(
            "count(*)", f"role = 'kernel' and correlation_id in (select correlation_id from t where {ranges})"
        ),
        "marks": one("count(*)", "kind = 'instant'"),
        "steps": one("count(*)", "role = 'step'"),
        "first_kernel_start_ns": one("min(start_ns)", "role = 'kernel'"),
        "kernel_ns_by_gpu": dict(query(profile, by_gpu)),
        "top_kernel": {key: top.get(key) for key in ("calls", "ns")},
        "gpus": one("count(distinct process)", "basis = 'device'"),
        "copy_bytes": one("sum(bytes)", "role = 'copy'"),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("mi300x-gemm_results.db.gz", "markers-copies_results.db.gz"),
        *("decode_kernel_trace.csv.gz", "decode_hip_api_trace.csv.gz", "four_memory_copy_trace.csv"),
    ],
)
def test_databases_and_csv_traces(name):
    profile, wanted = sample(ROCPD + name), expected(ROCPD + name)
    wanted.pop("kernels_with_launch_beside_the_hip_file", None)
    found = all_figures(profile)
    if not found["copies"]:
        found["copy_bytes"] = 0
    assert {key: found[key] for key in wanted} == wanted
    assert not notices(profile)
    assert spanfold.validate(profile) == []


def unpacked(name, path):
    content = shared(ROCPD + name).read_bytes()
    path.write_bytes(gzip.decompress(content) if name.endswith(".gz") else content)
    return path


def test_a_database_has_its_markers_texts_and_every_kernel_has_a_step():
    profile = sample(ROCPD + "markers-copies_results.db.gz")
    rows = by_name(profile)
    assert (rows["prefetch"]["relation"], rows["queued"]["kind"]) == ("overlap", "instant")
    assert rows['forward "a", b']["role"] == "annotation"
    assert query(profile, "select step, count(*) from t where role = 'kernel' group by 1 order by 1") == [
        (1, 5),
        (2, 5),
    ]
    assert "./app" not in str(profile.header)


def test_a_merged_database_has_a_source_for_each_process(tmp_path):
    path = unpacked("markers-copies_results.db.gz", tmp_path / "merged.db")
    with contextlib.closing(sqlite3.connect(path)) as connection:
        for (table,) in connection.execute(
            "select name from sqlite_master where name like 'rocpd_%1'"
        ).fetchall():
            connection.execute(f"create table {table[:-1]}2 as select * from {table}")
        table = "rocpd_memory_allocate_00000001_0000_7000_8000_000000000002"
        connection.execute(f"insert into {table} (start) values (1)")
        connection.commit()
    profile = read(path)
    assert query(profile, "select count(launch_id) from t group by source_id") == [(12,), (12,)]
    assert "rocpd_memory_allocate (1 record)" in notices(profile)["rocprof-lists-skipped"].message


def test_a_cut_or_damaged_database_is_refused_or_whole(tmp_path):
    path = unpacked("markers-copies_results.db.gz", tmp_path / "a.db")
    whole, rows = path.read_bytes(), read(path).table.num_rows
    for start in range(4096, len(whole), 4 * 4096):
        with pytest.raises(SpanfoldError, match="cut short"):
            read(path, whole[: start + start // 4096 % 3])
        with contextlib.suppress(SpanfoldError):
            assert read(path, whole[:start] + b"\xff" * 4096 + whole[start + 4096 :]).table.num_rows == rows


def test_statistics_alone_are_totals():
    profile, wanted = sample(ROCPD + "sgemm_kernel_stats.csv"), expected(ROCPD + "sgemm_kernel_stats.csv")
    assert query(profile, "select kind, role, basis, calls, self_ns from t") == [
        ("total", "kernel", "device", wanted["calls"], wanted["kernel_ns"])
    ]
    assert not notices(profile)
    assert spanfold.validate(profile) == []


def test_a_row_of_sums_under_statistics_is_not_added(tmp_path):
    profile = read(tmp_path / "a_kernel_stats.csv", (STATS.format("k") + "Total,2,70\n").encode())
    assert query(profile, "select name, self_ns from t") == [("k", 70)]


def test_the_files_of_a_prefix_are_one_source_and_statistics_count_once(tmp_path):
    files = [
        unpacked(f"decode_{kind}_trace.csv.gz", tmp_path / f"7_{kind}_trace.csv")
        for kind in ("kernel", "hip_api")
    ]
    files.append(unpacked("sgemm_kernel_stats.csv", tmp_path / "7_kernel_stats.csv"))
    wanted = expected(ROCPD + "decode_kernel_trace.csv.gz")
    for given in (tmp_path, files, files[:2], str(tmp_path / "*.csv")):
        profile = read(given)
        assert query(profile, "select count(launch_id), sum(self_ns) from t where role = 'kernel'") == [
            (wanted["kernels_with_launch_beside_the_hip_file"], wanted["kernel_ns"])
        ]
    assert query(read(files[::2]), "select sum(self_ns) from t") == [(wanted["kernel_ns"],)]
    unpacked("mi300x-gemm_results.db.gz", tmp_path / "7_results.db")
    assert [each.dialect for each in read(tmp_path).header.sources] == ["rocpd"]


KERNELS = """"Kind","Agent_Id","Queue_Id","Kernel_Name","Correlation_Id","Start_Timestamp","End_Timestamp"
"KERNEL_DISPATCH","Agent 3",1,"gemm<a, b>",2,200,260
"KERNEL_DISPATCH","Agent 2",1,"relu",1,270,280
"""
CALLS = """"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"MARKER_CORE_API","step 4",9,9,1,100,150
"MARKER_CORE_API","say "a", b",9,9,3,105,105
"HIP_RUNTIME_API","hipLaunchKernel",9,9,2,110,120
"""
COPIES = """"Direction","Source_Agent_Id","Destination_Agent_Id","Start_Timestamp","End_Timestamp"
"MEMORY_COPY_DEVICE_TO_HOST",3,0,300,310
"MEMORY_COPY_HOST_TO_HOST",1,0,320,330
"""
AGENTS = "Logical_Node_Id,Agent_Type,Product_Name\n0,CPU,c\n1,CPU,c\n3,GPU,MI300X\n2,GPU,MI300X\n"
STATS = '"Name","Calls","TotalDurationNs"\n"{}",2,70\n'


def test_agents_are_gpus_by_the_list_beside_them(tmp_path):
    texts = {
        "kernel_trace": KERNELS,
        "regions_trace": CALLS,
        "memory_copy_trace": COPIES,
        "agent_info": AGENTS,
    }
    for kind, text in (texts | {"domain_stats": STATS.format("KERNEL_DISPATCH")}).items():
        (tmp_path / f"9_{kind}.csv").write_text(text)
    profile = read(tmp_path)
    assert query(profile, "select name, process, step from t where basis = 'device'") == [
        ("gemm<a, b>", "GPU 1", 4),
        ("relu", "GPU 0", 4),
        ("MEMORY_COPY_DEVICE_TO_HOST", "GPU 1", None),
    ]
    assert by_name(profile)['say "a", b']["kind"] == "instant"
    assert not notices(profile)
    alone = tmp_path / "9_kernel_trace.csv"
    assert query(read(alone), "select process from t") == [("GPU agent 3",), ("GPU agent 2",)]
    assert query(read(alone, KERNELS.replace("Agent ", "GPU ").encode()), "select min(process) from t") == [
        ("GPU 2",)
    ]


def test_each_prefix_and_each_guid_is_a_source(tmp_path):
    for name, text in (("kernel_trace", KERNELS), ("hip_api_trace", CALLS)):
        head, *rows = text.replace('"a", b', "").splitlines()
        (tmp_path / f"a_{name}.csv").write_text(text)
        (tmp_path / f"b_{name}.csv").write_text(
            "\n".join([f"Guid,{head}", *(f"{g},{r}" for g in "xy" for r in rows)])
        )
    assert query(read(tmp_path), "select count(launch_id) from t group by source_id") == [(1,)] * 3


@pytest.mark.parametrize(
    ("file", "name", "meaning", "warns"),
    [
        ("a_hip_api_stats.csv", "x", ("runtime", "wall", "part"), False),
        ("a_marker_api_stats.csv", "x", ("annotation", "wall", "overlap"), False),
        ("renamed.csv", "hipMalloc", ("runtime", "wall", "part"), False),
        ("renamed.csv", "MEMORY_COPY_HOST_TO_DEVICE", ("copy", "device", "part"), False),
        ("renamed.csv", "gemm", ("kernel", "device", "part"), True),
    ],
)
def test_what_statistics_are_of(tmp_path, file, name, meaning, warns):
    profile = read(tmp_path / file, STATS.format(name).encode())
    assert (query(profile, "select role, basis, relation from t"), bool(notices(profile))) == (
        [meaning],
        warns,
    )


@pytest.mark.parametrize(
    "text",
    [
        KERNELS.replace("\n", "\r\n") + "\r\n,,,,,,\r\nTotal,,,,,470,540\r\n",
        "\ufeffA title\n\n" + KERNELS.replace("Timestamp", "TIMESTAMP"),
        KERNELS.replace(",", ";").replace("a; b", "a, b"),
        KERNELS.replace("0\n", "0.0\n") + KERNELS.partition("\n")[0],
    ],
    ids=range(4),
)
def test_csv_that_was_saved_again(path, text):
    again, clean = read(path, text.encode()), read(path, KERNELS.encode())
    assert again.table.drop_columns("source_id") == clean.table.drop_columns("source_id")
    assert not notices(again)


def test_a_cut_row_is_counted(path):
    for end in range(KERNELS.rindex('"KERNEL') + 2, len(KERNELS) - 1):
        profile = read(path, KERNELS[:end].encode())
        assert (profile.table.num_rows, [each.count for each in notices(profile).values()]) == (1, [1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KERNELS.replace("200,260", "3.42E+14,3.42E+14"), "3.42E.14. is not whole nanoseconds"),
        (STATS.format("k").replace("70", "539.000"), "539.000. is not whole nanoseconds"),
        (AGENTS, "agents, with no times"),
        (STATS.format("KERNEL_DISPATCH"), "only adds up"),
        (KERNELS.replace("Kind", "Counter_Name"), "hardware counters"),
    ],
    ids=range(5),
)
def test_csv_refusals(path, text, cause):
    with pytest.raises(SpanfoldError, match=cause):
        read(path, text.encode())
