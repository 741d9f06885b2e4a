"""Every Kineto trace through every writer, judged by `json`, DuckDB, pandas and Perfetto."""

import json
import os
import subprocess
from collections import Counter
from types import SimpleNamespace

import duckdb
import pandas as pd
import pytest

import spanfold
from tests.support import LOSSES, TRAINING_FIXTURES, perfetto_sql, shared
from tests.traces import REAL_TRACES, load_exactly, read_quietly

DEVICE_WORK = ("kernel", "gpu_memcpy", "gpu_memset")


@pytest.fixture(
    scope="module", params=REAL_TRACES + TRAINING_FIXTURES, ids=lambda path: path.split("traces/")[-1]
)
def trace(request, tmp_path_factory):
    path, folder = shared(request.param), tmp_path_factory.mktemp("real")
    profile = read_quietly(path)
    for suffix in ("parquet", "arrow", "spanfold", "pftrace", "json"):
        profile.write(folder / f"out.{suffix}")
    events, metadata = load_exactly(path)
    return SimpleNamespace(
        profile=profile,
        folder=folder,
        events=events,
        spans=[event for event in events if event["ph"] == "X"],
        metadata=metadata,
        name=request.param.split("traces/")[-1],
    )


def launch_pairs(spans):
    """The start of each call and of the device work that has its correlation id."""
    correlated = [
        (span, span["args"]["correlation"]) for span in spans if "correlation" in span.get("args", {})
    ]
    calls = {key: span for span, key in correlated if span["cat"] in ("cuda_runtime", "cuda_driver")}
    work = [(span, key) for span, key in correlated if span["cat"] in DEVICE_WORK and key in calls]
    return Counter((calls[key]["name"], calls[key]["ts"], span["name"], span["ts"]) for span, key in work)


def figures_of(events):
    """Those of `expected.json`, for a trace in which every flow has both ends."""
    spans, phases = [event for event in events if event["ph"] == "X"], Counter(e["ph"] for e in events)
    return {
        "spans": len(spans),
        "negative_durations": 0,
        "sum_duration_ns": sum(span["dur"] for span in spans),
        "first_start_ns": min(span["ts"] for span in spans),
        "last_start_ns": max(span["ts"] for span in spans),
        "instants": phases["i"],
        "flow_points": phases["s"] + phases["f"],
        "flow_ids_with_both_ends": phases["s"],
        "kernels": sum(span["cat"] == "kernel" for span in spans),
    }


def expected(trace):
    if trace.name in TRAINING_FIXTURES:
        return figures_of(trace.events)
    return json.loads(shared("formats/kineto/traces/expected.json").read_text())[trace.name]


def test_duckdb_finds_the_expected_figures(trace):
    query = """
        select count(*) filter (kind = 'span') as spans,
            count(*) filter (duration_ns < 0 or self_ns < 0) as negative_durations,
            sum(duration_ns) as sum_duration_ns,
            min(start_ns) filter (kind = 'span') as first_start_ns,
            max(start_ns) filter (kind = 'span') as last_start_ns,
            count(*) filter (kind = 'instant') as instants,
            count(*) filter (kind = 'flow') as flow_points,
            count(distinct (category, flow_id)) filter (origin_id is not null) as flow_ids_with_both_ends,
            count(*) filter (role = 'kernel') as kernels
        from records"""
    result = duckdb.read_parquet(str(trace.folder / "out.parquet")).query("records", query)
    assert dict(zip(result.columns, result.fetchall()[0], strict=True)) == expected(trace)


def test_pandas_has_every_span_to_the_nanosecond(trace):
    frame = pd.read_parquet(trace.folder / "out.parquet")
    spans = frame[frame["kind"] == "span"]
    found = zip(*(spans[column].tolist() for column in ("name", "start_ns", "duration_ns")), strict=True)
    assert Counter(found) == Counter((span["name"], span["ts"], span["dur"]) for span in trace.spans)
    assert frame["duration_ns"].dtype == "Int64"


def test_parents_enclose_and_kernels_have_their_launches(trace):
    records = duckdb.read_parquet(str(trace.folder / "out.parquet"))
    wrong = """select count(*) from r c join r p on c.parent_id = p.id
        where p.track_id != c.track_id or p.start_ns > c.start_ns or p.id >= c.id
            or p.start_ns + p.duration_ns < c.start_ns + coalesce(c.duration_ns, 0)
            or (c.kind = 'span' and p.role in ('kernel', 'copy'))"""
    assert records.query("r", wrong).fetchall() == [(0,)]
    linked = """select c.name, c.start_ns, k.name, k.start_ns from r k join r c on k.launch_id = c.id
        where k.role in ('kernel', 'copy')"""
    assert Counter(records.query("r", linked).fetchall()) == launch_pairs(trace.spans)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "spanfold"])
def test_stored_forms_read_back_equal(trace, suffix):
    assert spanfold.read(trace.folder / f"out.{suffix}") == trace.profile


def test_json_from_parquet_has_every_event_and_arg(trace):
    spanfold.read(trace.folder / "out.parquet").write(trace.folder / "back.json")
    events, metadata = load_exactly(trace.folder / "back.json")

    def canonical(events):
        first = expected(trace)["first_start_ns"]  # a metadata event's time before the base is raised to it
        declared = {
            repr(sorted((e | {"ts": 0}).items())): e for e in events if e["ph"] == "M"
        }  # the last counts
        events = [e for e in events if e["ph"] != "M"] + [
            e | {"ts": max(e["ts"], first)} for e in declared.values()
        ]
        return Counter(repr(sorted(event.items())) for event in events)

    assert canonical(events) == canonical(trace.events)
    # These name a folder, a host or an environment, which tests/test_sharing.py is about.
    private = dict.fromkeys(("traceName", "host_name", "metadata", "mast_job_environment"))
    assert metadata | private == trace.metadata | private
    assert (trace.folder / "back.json").read_bytes() == (trace.folder / "out.json").read_bytes()


def test_perfetto_has_every_span_and_arrow(trace):
    losses, slices, arrows, kernel_parents = perfetto_sql(
        trace.folder / "out.pftrace",
        LOSSES,
        "select name, ts, dur from slice",
        """select a.name as a, a.ts as a_ts, b.name as b, b.ts as b_ts,
            a.category as a_cat, b.category as b_cat,
            extract_arg(a.arg_set_id, 'debug.correlation')
                is extract_arg(b.arg_set_id, 'debug.correlation') as same
        from flow join slice a on a.id = slice_out join slice b on b.id = slice_in""",
        "select count(*) as n from slice c join slice p on c.parent_id = p.id where p.category = 'kernel'",
    )
    assert losses == []
    drawn = (event for event in trace.events if event["ph"] in "Xi")
    assert Counter(tuple(row.values()) for row in slices) == Counter(
        (e["name"], e["ts"], e.get("dur", 0)) for e in drawn
    )
    assert all(arrow["same"] for arrow in arrows)
    # Perfetto draws an arrow from the slice that starts first, and a skewed device clock can be ahead.
    forward = [(r["a"], r["a_ts"], r["b"], r["b_ts"]) for r in arrows if r["b_cat"] in DEVICE_WORK]
    skewed = [(r["b"], r["b_ts"], r["a"], r["a_ts"]) for r in arrows if r["a_cat"] in DEVICE_WORK]
    assert Counter(forward + skewed) == launch_pairs(trace.spans)
    assert all(work_start < call_start for _, call_start, _, work_start in skewed)
    assert len(arrows) >= expected(trace)["flow_ids_with_both_ends"]
    assert kernel_parents == [{"n": 0}]


@pytest.mark.skipif("SPANFOLD_HTA_PYTHON" not in os.environ, reason="needs HolisticTraceAnalysis")
@pytest.mark.parametrize("name", ["alexnet", "mi250-toy-train", "two-ranks/rank-1"])
def test_holistic_trace_analysis_loads_our_json(name, tmp_path):
    original = shared(f"formats/kineto/traces/{name}.json.gz")
    spanfold.read(original).write(tmp_path / "out.json")
    script = """if True:
        import json, sys
        from hta.trace_analysis import TraceAnalysis
        for path in sys.argv[1:]:
            traces = TraceAnalysis(trace_files=[path], trace_dir="/").t.traces
            print(json.dumps({rank: [len(t), int((t.stream > 0).sum())] for rank, t in traces.items()}))"""
    command = [os.environ["SPANFOLD_HTA_PYTHON"], "-c", script, original, tmp_path / "out.json"]
    theirs, ours = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-2:]
    assert json.loads(ours) == json.loads(theirs) != {}
