"""Timelines that are no single Chrome trace, through both viewers' formats and back."""

import json
from collections import Counter

import pyarrow as pa
import pytest

import spanfold
from spanfold.model.columns import LABEL
from spanfold.model.profile import derive, scan
from tests.support import LOSSES, perfetto_sql, shared
from tests.traces import event, kernel, launch, profile_of, read_quietly, span

each_viewer = pytest.mark.parametrize("suffix", ["json", "pftrace"])
KEPT = (
    *("source_id", "rank", "kind", "name", "category", "role", "basis", "relation", "process", "thread"),
    *("step", "start_ns", "duration_ns", "self_ns", "op", "layer", "shape", "bytes", "launch_op", "value"),
)


def records(profile):
    """With the name and start of each one's parent and launch in place of their ids."""
    rows = profile.table.to_pylist()
    known = {(row["source_id"], row["id"]): (row["name"], row["start_ns"]) for row in rows}
    return Counter(
        (
            *map(row.get, KEPT),
            *(known.get((row["source_id"], row[key])) for key in ("parent_id", "launch_id")),
        )
        for row in rows
        if row["kind"] != "flow"
    )


def built():
    builder = spanfold.Builder("engine", rank=3)
    builder.span("decode", -50, 1000, role="step", step=7)
    builder.span("matmul", 10, 100, role="operator", op="MUL_MAT", layer=2, shape="4x8", step=7)
    call = builder.span("launch graph", 20, 5, role="runtime", step=7)
    on_gpu = {"process": "GPU 0", "thread": "stream 1", "launch": call, "step": 7}
    builder.span("first", 30, 50, role="kernel", **on_gpu)
    builder.span("crossing", 60, 50, role="copy", bytes=4096, **on_gpu)
    builder.span("never ended", 2000, None, thread="io")
    builder.instant("mark", 15, step=7)
    return builder.build()


def ranks(folder):
    events = [
        span("ProfilerStep#4", 0, 100, cat="user_annotation"),
        span("aten::mm", 1, 20, cat="cpu_op", args={"Input Dims": [[2, 3], []]}),
        *(launch("with a flow", 2, 1, 5), event("s", "ac2g", 2, cat="ac2g", id=5)),
        *(kernel("a", 30, 9, 5), event("f", "ac2g", 30, cat="ac2g", id=5, pid=0, tid=7, bp="e")),
        *(launch("without", 4, 1, 6), kernel("b", 35, 9, 6)),
        *(event("b", "load", 3, id=1, cat="io"), event("e", "load", 50, id=1, cat="io")),
        *(event("b", "part", 4, id=1, cat="io"), event("e", "part", 9, id=1, cat="io")),
    ]
    return spanfold.merge([profile_of(folder, events, distributedInfo={"rank": n}) for n in range(2)])


def written(profile, path, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spanfold.writers.perfetto.warn", lambda _: None)
        profile.write(path, **options)
    return path


@each_viewer
@pytest.mark.parametrize("make", [lambda _: built(), ranks], ids=["Builder", "two ranks"])
def test_it_reads_back_with_its_ranks_roles_steps_and_launches(make, suffix, tmp_path):
    profile = make(tmp_path)
    back = spanfold.read(written(profile, tmp_path / f"out.{suffix}"), strict=True)
    assert back.header.sources == profile.header.sources
    assert records(back) == records(profile)


@each_viewer
def test_perfetto_has_every_span_and_each_launch_once(suffix, tmp_path):
    losses, slices, arrows = perfetto_sql(
        written(ranks(tmp_path), tmp_path / f"out.{suffix}"),
        LOSSES,
        "select name, dur from slice where category = 'kernel' order by name",
        """select a.name as a, b.name as b from flow
           join slice a on a.id = slice_out join slice b on b.id = slice_in order by b""",
    )
    assert losses == []
    assert slices == [{"name": name, "dur": 9000} for name in "aabb"]
    assert arrows == [{"a": "with a flow", "b": "a"}] * 2 + [{"a": "without", "b": "b"}] * 2


def test_each_rank_has_processes_of_its_own_or_a_group(tmp_path):
    profile = ranks(tmp_path)
    query = """include perfetto module slices.with_context;
        select process_name as name, pid, count(*) as n, min(tid) as tid
        from thread_slice group by upid order by 1"""
    [found] = perfetto_sql(written(profile, tmp_path / "out.pftrace"), query)
    assert [(row["name"], row["n"], row["tid"]) for row in found] == [
        (f"rank {rank}: {name}", *rest)
        for rank in (0, 1)
        for name, *rest in (("GPU 0", 2, 7), ("process 1", 6, 1))
    ]
    assert (found[1]["pid"], len({row["pid"] for row in found})) == (1, 4)

    grouped = written(profile, tmp_path / "grouped.pftrace", group_tracks=True)
    path = """select distinct g.name || '/' || p.name || '/' || t.name as path from slice s join track t on
        t.id = s.track_id join track p on p.id = t.parent_id join track g on g.id = p.parent_id
        where s.name = 'a'"""
    assert perfetto_sql(grouped, query, path) == [[], [{"path": f"rank {n}/GPU 0/stream 7"} for n in (0, 1)]]
    assert records(spanfold.read(grouped)) == records(profile)


@each_viewer
def test_a_null_phase_changes_nothing(suffix, tmp_path):
    profile = profile_of(tmp_path, [launch("call", 2, 1, 5), kernel("k", 4, 9, 5), event("i", "mark", 3)])

    def without_phase(columns, within):
        for batch in scan(profile, columns):
            nulls = pa.nulls(len(batch), LABEL)
            yield batch.set_column(columns.index("phase"), "phase", nulls) if "phase" in columns else batch

    paths = (
        written(each, tmp_path / f"{n}.{suffix}")
        for n, each in enumerate((profile, derive(profile, scanner=without_phase)))
    )
    assert len({path.read_bytes() for path in paths}) == 1


@each_viewer
def test_counters_and_args_come_back(suffix, tmp_path):
    builder = spanfold.Builder("engine")
    args = {"dims": [[1], []], "text": "[1]", "nothing": None, "share": 2.0, "big": 2**64, "yes": True}
    builder.span("s", 1, 2, args=args)
    builder.counter("queue", 5, 1.5)
    rows = spanfold.read(written(builder.build(), tmp_path / f"out.{suffix}")).table.to_pylist()
    assert repr(json.loads(rows[0]["args"])) == repr(args)
    assert [(row["name"], row["start_ns"], row["value"]) for row in rows[1:]] == [("queue", 5, 1.5)]


@each_viewer
def test_launches_beside_totals_add_no_records(suffix, tmp_path):
    builder = spanfold.Builder("engine")
    builder.span("k", 9, 1, role="kernel", thread="stream", launch=builder.span("call", 1, 2, role="runtime"))
    builder.total("sum", 5)
    path = written(builder.build(), tmp_path / f"out.{suffix}")
    assert spanfold.read(path, strict=True) == builder.build()
    assert perfetto_sql(path, "select count(*) as n from flow") == [[{"n": int(suffix == "pftrace")}]]


@pytest.mark.parametrize(
    ("old", "new"), [('"tid":2,"ts"', '"tid":99,"ts"'), ('"basis":"device"', '"basis":"moon"')]
)
def test_events_that_do_not_fit_the_header_are_refused(old, new, tmp_path):
    path = written(built(), tmp_path / "out.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(spanfold.SpanfoldError, match="does not fit its events"):
        spanfold.read(path)


@each_viewer
@pytest.mark.parametrize(
    "sample", ["nsys/samples/two-ranks-nccl-before.sqlite.gz", "xplane/samples/jax-mi300-8gpu.xplane.pb.gz"]
)
def test_real_profiles_read_back(sample, suffix, tmp_path):
    profile = read_quietly(shared(f"formats/{sample}"))
    assert records(read_quietly(written(profile, tmp_path / f"out.{suffix}"))) == records(profile)
