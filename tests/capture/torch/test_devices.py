"""Live capture of device work, on stand-ins for the profiler."""

import collections
import gzip
import json
import sys
from decimal import Decimal
from types import SimpleNamespace

import msgspec
import pytest

import spanfold
from spanfold.capture.torch import read_profiler
from tests.capture.torch.mocks import BASE_NS, HOST, activity, event, methods, profile
from tests.support import shared

ON_HOST = [
    event("cpu_op", "aten::mm", 10, 20),
    event("cuda_runtime", "cudaLaunchKernel", 12, 3, correlation=7),
]
KERNEL = event("kernel", "gemm", 40, 5, pid=0, tid=7, correlation=7)


def by_name(source, **options):
    """The records that are not flow points, with links as names, and the codes of the warnings."""
    found = read_profiler(source, **options)
    rows = {row["id"]: row for row in found.table.to_pylist() if row["kind"] != "flow"}
    for row in rows.values():
        row["parent"], row["launch"] = (
            rows.get(row[key], {}).get("name") for key in ("parent_id", "launch_id")
        )
    return {row["name"]: row for row in rows.values()}, [
        each.code for each in found.header.sources[0].warnings
    ]


def facts(table):
    rows = {row["id"]: row for row in table.to_pylist()}
    columns = (
        "kind",
        "role",
        "relation",
        "basis",
        "name",
        "start_ns",
        "duration_ns",
        "self_ns",
        "step",
        "bytes",
    )
    return collections.Counter(
        (
            *(row[name] for name in (*columns, "launch_op", "correlation_id")),
            row["shape"] and row["shape"].replace(" ", ""),
            *(rows.get(row[link], {}).get("start_ns") for link in ("parent_id", "launch_id", "origin_id")),
        )
        for row in rows.values()
    )


@pytest.mark.parametrize("name", ["alexnet", "mi250-toy-train", "multi-stream-sync"])
def test_the_activities_of_a_real_trace_give_the_profile_of_its_export(name, tmp_path):
    trace = json.loads(
        gzip.decompress(shared(f"formats/kineto/traces/{name}.json.gz").read_bytes()), parse_float=Decimal
    )
    events = [each for each in trace["traceEvents"] if each["ph"] in "Xsf" and isinstance(each["pid"], int)]
    host = next(each["pid"] for each in events if each["cat"].endswith("_runtime"))
    base, activities, kept = trace.get("baseTimeNanoseconds", 0), [], []
    for span, after in zip(events, [*events[1:], {}], strict=True):
        if span["ph"] == "X":
            flow = after if after.get("ph") in ("s", "f") and after["ts"] == span["ts"] else None
            kept += filter(None, [span, flow])
            activities.append(activity(span | ({"pid": HOST} if span["pid"] == host else {}), flow, base))
    (tmp_path / "export.json").write_bytes(
        msgspec.json.Encoder(decimal_format="number").encode(trace | {"traceEvents": kept})
    )
    live = spanfold.read(profile(activities)).table
    assert live["launch_id"].null_count < len(live)
    assert facts(live) == facts(spanfold.read(tmp_path / "export.json").table)


def test_chrome_output_keeps_the_names_of_tracks(tmp_path):
    read_profiler(profile(list(map(activity, [*ON_HOST, KERNEL])))).write(tmp_path / "out.json")
    rows = spanfold.read(tmp_path / "out.json").table.to_pylist()
    assert {(row["process"], row["thread"]) for row in rows} == {
        ("python", "thread 1"),
        ("GPU 0", "stream 7"),
    }


def test_a_range_on_the_device_holds_its_only_kernel():
    around = activity(KERNEL | {"name": "forward", "args": {}})
    around.type = lambda: "gpu_user_annotation"
    rows, warnings = by_name(profile([*map(activity, [*ON_HOST, KERNEL]), around]))
    assert (rows["gemm"]["parent"], rows["gemm"]["launch"], warnings) == ("forward", "cudaLaunchKernel", [])
    assert (rows["forward"]["duration_ns"], rows["forward"]["relation"]) == (5002, "overlap")


@pytest.mark.parametrize("category", ["hardware_counters", "xpu_scope_profiler", "mtia_counters"])
def test_counters_are_counters_with_their_values(category):
    work, sample = list(map(activity, [*ON_HOST, KERNEL])), event(category, "power", 41, 2, pid=0, watts=1.5)
    empty = activity(sample | {"args": {}})
    exported = [*ON_HOST, KERNEL, {key: value for key, value in sample.items() if key != "dur"} | {"ph": "C"}]
    for source in (profile([*work, activity(sample)]), profile([*work, empty], exported)):
        rows, warnings = by_name(source)
        assert (rows["power"]["kind"], rows["power"]["value"], warnings) == ("counter", 1.5, [])
    rows, warnings = by_name(profile([*work, empty]))
    assert ("power" in rows, warnings) == (False, ["empty-counter"])


@pytest.mark.parametrize("sign", ["_use_cuspy", "_use_cupti_monitor", "a name to come"])
def test_device_work_that_only_the_export_has_is_read_from_it(sign, monkeypatch):
    source = profile(list(map(activity, ON_HOST)), [*ON_HOST, KERNEL])
    if sign.startswith("_use"):
        setattr(source, sign, True)
    else:
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=methods(is_available=True)))
        source.profiler.use_device = None
    assert by_name(source)[0]["gemm"]["launch"] == "cudaLaunchKernel"
    with pytest.raises(spanfold.SpanfoldError, match=r"another backend.*already saved"):
        read_profiler(source)


def test_a_private_interface_that_changed_is_passed_by():
    source = profile([SimpleNamespace()], [*ON_HOST, KERNEL])
    del source.profiler.kineto_results.experimental_event_tree
    rows, warnings = by_name(source)
    assert (rows["gemm"]["launch"], warnings) == ("cudaLaunchKernel", ["no-module-details"])


def test_a_device_that_gave_no_work_is_reported():
    activities = list(map(activity, ON_HOST))
    assert by_name(profile(activities, device=None))[1] == []
    source = profile(activities, [*ON_HOST, KERNEL])
    assert by_name(source)[1] == ["no-device-work"]
    assert "gemm" in by_name(source, export=True)[0]


def test_unsound_activities_are_kept_and_reported():
    odd = [
        activity(event("kernel", "untimed", 0, 5, pid=0), base=0),
        activity(event("kernel", "backwards", 50, -5, pid=0)),
        activity(event("kernel", "garbled", 60, 5, pid=0), members='"name": "a"b"'),
    ]
    rows, warnings = by_name(profile([*map(activity, ON_HOST), *odd]))
    assert (rows["untimed"]["kind"], rows["backwards"]["duration_ns"]) == ("other", 0)
    assert json.loads(rows["garbled"]["args"]) == {"text": '"name": "a"b"'}
    assert sorted(warnings) == ["bad-args", "bad-duration", "zero-start"]


def flat_event(name, start, duration, correlation, device=HOST, scope=0):
    """An event of torch 2.4, which has no `is_user_annotation`."""
    return methods(
        name=name,
        start_ns=BASE_NS + start,
        duration_ns=duration,
        correlation_id=correlation,
        device_index=device,
        device_type=SimpleNamespace(name="CUDA" if device == 0 else "CPU"),
        scope=scope,
        dtypes=[],
        sequence_nr=-1,
        **dict.fromkeys(("device_resource_id", "start_thread_id"), 1),
        linked_correlation_id=0,
    )


def test_an_older_torch_has_annotations_and_overhead_that_launches_nothing():
    operators = [flat_event("forward", 0, 100, 6, scope=7), flat_event("aten::mm", 10, 50, 7)]
    tree = [
        SimpleNamespace(
            tag=SimpleNamespace(name="TorchOp"),
            name=each.name(),
            start_time_ns=each.start_ns(),
            start_tid=1,
            correlation_id=each.correlation_id(),
            children=[],
        )
        for each in operators
    ]
    others = [
        flat_event("cudaLaunchKernel", 12, 3, 7),
        flat_event("Lazy Function Loading", 20, 9, 7, device=-1),  # it has its operator's id
        flat_event("gemm", 70, 5, 7, device=0),
        flat_event("forward", 70, 5, 6, device=0),
    ]
    rows, _ = by_name(profile(events=operators + others, experimental_event_tree=tree))
    assert rows["Lazy Function Loading"]["role"] == "overhead"
    assert (rows["aten::mm"]["parent"], rows["forward"]["role"]) == ("forward", "annotation")
    assert (rows["gemm"]["launch"], rows["gemm"]["parent"]) == ("cudaLaunchKernel", "forward")
