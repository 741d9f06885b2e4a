"""Time is conserved from every input format to every output format, and through every command."""

import itertools
from collections import Counter
from pathlib import PurePath

import duckdb
import pytest

import spanfold
from spanfold import readers, writers
from tests.readers import constructed
from tests.readers.timelines import expected, query, read, sample
from tests.support import FIXTURES, GPU_FIXTURES, LOSSES, perfetto_sql, samples, shared
from tests.writers.test_stacks import go_top

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")

INPUTS = {
    "chrome": "tiny-transformer.json.gz",
    "kt": "kt/lora.json",
    "ggml": "ggml/cl_profiling.csv",
    "qnn": "qnn/layers.json",
    "executorch": "executorch/run.etdp",
    "litert": "litert/benchmark.log",
    "trtexec": "trtexec/profile.log",
    "layerwise": "layerwise/vllm.json",
    "estimate": "estimate/measured.csv",
    "nsys": constructed.nsys,
    "xplane": constructed.xplane,
    "rocprof": constructed.rocprof,
    # These two are made from the XPlane fixture.
    "stored": ".parquet",
    "perfetto": ".pftrace",
}
TIMELINES = samples(*(f"formats/{folder}/samples/*" for folder in ("nsys", "xplane", "rocprof", "ort")))
TIMELINES += samples("formats/rocpd/samples/*.gz")
each_timeline = pytest.mark.parametrize(
    "name", TIMELINES + GPU_FIXTURES, ids=lambda path: PurePath(path).name
)

WORK = "select coalesce(sum(duration_ns), 0) from t where basis = 'device' and relation = 'part'"


def times(profile):
    sql = "select kind, name, start_ns, duration_ns, relation, basis from t where kind in ('span', 'total')"
    return Counter(query(profile, sql))


def summed(table, column, basis):
    rows = (row for row in table.to_pylist() if row.get("relation", "part") == "part" and not row["lane"])
    return sum(row[column] or 0 for row in rows if (row["basis"], row["unit"]) == (basis, "ns"))


@pytest.mark.parametrize("format", sorted(set(readers.FORMATS.values())))
def test_every_input_to_every_output(format, tmp_path):
    given = INPUTS[format]
    if callable(given):
        (path := tmp_path / "input").write_bytes(given())
    elif given.startswith("."):
        read(FIXTURES / "xplane/vm.xplane.pb").write(path := tmp_path / f"input{given}")
    else:
        path = FIXTURES / given
    profile = spanfold.read(path)
    assert profile == spanfold.read(path, format=format)
    table = spanfold.summary(profile, by="name")
    basis = next(each for each in ("device", "wall") if summed(table, "self", each))
    for to, (suffix, *_) in sorted(writers.FORMATS.items(), key=lambda each: each[0] == "pprof"):
        output = tmp_path / f"output{suffix}"
        profile.write(output, measure=basis if to in ("folded", "pprof") else None)
        if to == "folded":
            amounts = [int(line.split()[-1]) for line in output.read_bytes().splitlines()]
            assert sum(amounts) == summed(table, "self", basis)
        elif to == "pprof":
            assert sum(flat for flat, _ in go_top(output).values()) == summed(table, "self", basis)
        else:
            assert times(spanfold.read(output)) == times(profile), to


@each_timeline
def test_a_timeline_in_summary_diff_report_and_cuts(name, tmp_path):
    profile = sample(name)
    [(work,)] = query(profile, WORK)
    assert summed(spanfold.summary(profile, by="name"), "self", "device") == work
    assert set(spanfold.diff(profile, profile)["change"].to_pylist()) <= {0, None}
    spanfold.write_report(profile, tmp_path / "report.html")
    devices = ["?PU *"] if work else ["/host*", "process *"]
    assert query(spanfold.cut(profile, tracks=devices), WORK) == [(work,)]


@pytest.mark.parametrize("name", samples("formats/ort/samples/*"))
def test_onnx_runtime_by_operator_and_by_run(name):
    profile, figures = sample(name), expected(name)
    top = figures["top_op"]
    [row] = [row for row in spanfold.summary(profile, by="op").to_pylist() if row["name"] == top["name"]]
    assert (row["calls"], row["total"]) == (top["calls"], top["ns"])
    runs = "select sum(duration_ns), count(*) from t where role = 'step'"
    each = [query(spanfold.cut(profile, steps=[step]), runs)[0] for step in range(figures["runs"])]
    assert [sum(column) for column in zip(*each, strict=True)] == [figures["run_ns"], figures["runs"]]


def test_before_against_after():
    before, after = (
        sample(f"formats/nsys/samples/two-ranks-nccl-{n}.sqlite.gz") for n in ("before", "after")
    )
    table = spanfold.diff(before, after)
    for column, profile in (("base", before), ("new", after)):
        assert [(summed(table, column, "device"),)] == query(profile, WORK)
    assert {row["status"] for row in table.to_pylist() if row["basis"] == "device"} == {"matched"}


def test_two_versions_of_onnx_runtime():
    old, new = (f"formats/ort/samples/loop-{version}.json.gz" for version in ("1.17", "1.32"))
    [row] = [
        row for row in spanfold.diff(sample(old), sample(new), by="op").to_pylist() if row["name"] == "Loop"
    ]
    assert (row["status"], row["base_calls"], row["new_calls"]) == ("matched", 3, 3)


def test_a_dataset_of_all_the_real_timelines(tmp_path):
    shared("formats")
    spanfold.write_dataset(map(shared, TIMELINES), tmp_path / "lake")
    for sql in (WORK, WORK.replace("device", "wall")):
        stored = duckdb.sql(sql.replace("from t", f"from '{tmp_path}/lake/**/*.parquet'")).fetchall()
        assert stored == [(sum(query(sample(name), sql)[0][0] for name in TIMELINES),)]


def test_real_timelines_load_in_perfetto_with_every_slice_and_arrow(tmp_path):
    """Starting Perfetto takes seconds, so the samples are merged."""
    shared("formats")
    profiles = list(map(sample, TIMELINES))
    spanfold.merge(profiles).write(tmp_path / "all.pftrace")
    losses, slices, arrows = perfetto_sql(
        tmp_path / "all.pftrace",
        LOSSES,
        "select name, count(*) as n, cast(sum(dur) as text) as ns from slice group by 1",
        "select count(*) as n from flow",
    )
    calls, sums, links = Counter(), Counter(), 0
    sql = "select name, count(*), coalesce(sum(duration_ns), 0) from t where kind != 'flow' group by 1"
    for name, count, ns in itertools.chain.from_iterable(query(each, sql) for each in profiles):
        calls[name] += count
        sums[name] += ns
    for each in profiles:
        links += query(each, "select count(launch_id) + count(origin_id) from t")[0][0]
    assert losses == []
    assert {row["name"]: (row["n"], int(row["ns"])) for row in slices} == {
        n: (calls[n], sums[n]) for n in calls
    }
    assert arrows == [{"n": links}]
