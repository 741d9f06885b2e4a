import json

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
        (rocprof().replace(b":200", b':"x"'), "kernel_dispatch: a record is damaged"),
        (
            database(rocpd_metadata_0a=[{"tag": "schema_version"}]),
            "rocpd convert -i .* --output-format pftrace",
        ),
        (database(rocpd_op=[{"start": 1}]), "rpd2tracing"),
    ],
    ids=range(6),
)
def test_refusals(path, content, cause):
    with pytest.raises(SpanfoldError, match=cause):
        read(path, content)
