import json
from collections import Counter

import pytest

import spanfold
from tests.analysis.why.samples import TWO_RANKS, kineto, nsys_sql, sample, totals
from tests.support import cli, shared
from tests.traces import kernel, launch, profile_of, span

IDLE_SQL = """
with work as (
  select start, end, globalPid, deviceId, correlationId from CUPTI_ACTIVITY_KIND_KERNEL
  union all select start, end, globalPid, deviceId, correlationId from CUPTI_ACTIVITY_KIND_MEMCPY
  union all select start, end, globalPid, deviceId, correlationId from CUPTI_ACTIVITY_KIND_MEMSET),
gaps as (
  select *, max(end) over (partition by globalPid, deviceId order by start
    rows between unbounded preceding and 1 preceding) began from work),
calls as (
  select globalTid >> 24 process, correlationId, min(start) called
  from CUPTI_ACTIVITY_KIND_RUNTIME group by 1, 2)
select 'GPU ' || deviceId,
  case when called is null then 'unknown' when called > began then 'host'
    when start - began < 30000 then 'short gap' else 'other' end,
  sum(start - began), count(*)
from gaps left join calls on process = globalPid >> 24 and calls.correlationId = gaps.correlationId
where start > began group by 1, 2
"""


def every_cause():
    return [
        span("load batch", 20, 75, cat="user_annotation"),
        span("read", 25, 60, cat="python_function"),
        span("sleeping thread", 0, 1000, tid=2),
        *(launch("cudaLaunchKernel", at, 1, number) for number, at in enumerate([0, 2, 4, 96, 110], 1)),
        kernel("first", 5, 10, 1),
        kernel("beside it", 6, 3, 2, tid=8),
        kernel("after 29", 44, 6, 3),
        kernel("late launch", 100, 10, 4),
        kernel("launched as the gap began", 140, 10, 5),
        kernel("no launch", 157, 1),
    ]


def test_each_gap_is_judged_by_the_work_that_ends_it(tmp_path):
    table = spanfold.summary(profile_of(tmp_path, every_cause()), "idle")
    assert totals(table) == {"host": 50_000, "other": 30_000, "short gap": 29_000, "unknown": 7_000}
    assert table["longest_during"].to_pylist() == ["load batch > read", None, None, None]


@pytest.mark.parametrize(
    ("name", "window", "expected"),
    [
        ("nccl-train", 667_225_958, {"host": 507_725_810, "short gap": 2_000_134}),
        ("flux-diffusion", 249_608_734, {"host": 47_015_444, "short gap": 1_241_528}),
        ("sglang-qwen3", 987_367_474, {"host": 1_320_962, "short gap": 514, "other": 493_239_121}),
        (
            "two-ranks/rank-0",
            1_230_289_000,
            {"host": 290_629_000, "short gap": 2_708_000, "other": 389_296_000},
        ),
        ("qwen-h100", 49_652_832, {"host": 1_500_603, "short gap": 1_777_286, "unknown": 727_643}),
        ("vllm-cuda-graphs", 156_466_417, {"short gap": 380_624}),
    ],
)
def test_real_traces(name, window, expected):
    assert totals(spanfold.summary(kineto(name), "idle")) == expected
    assert spanfold.device_summary(kineto(name))["window_ns"].to_pylist() == [window]


def test_what_the_host_did_is_summed_over_all_its_gaps():
    during = spanfold.summary(kineto("nccl-train"), "idle")["during"][0].as_py()
    assert {
        "DistributedDataParallel.forward": 269_168_362,
        "## backward ##": 192_449_071,
        "Optimizer.step#SGD.step": 42_176_437,
        "aten::unflatten_dense_tensors": 67_469_589,
    }.items() <= {each["name"]: each["total"] for each in during}.items()


@pytest.mark.parametrize(
    "relative",
    [
        TWO_RANKS,
        "formats/xplane/samples/jax-mi300-8gpu.xplane.pb.gz",
        "formats/xplane/samples/jax-tpu-v6e.xplane.pb.gz",
        "formats/rocprof/samples/mi350-pytorch-kernels.json.gz",
    ],
)
def test_the_causes_add_up_to_each_devices_idle_time(relative):
    sums = Counter()
    for row in spanfold.summary(sample(relative), "idle").to_pylist():
        sums[row["source_id"], row["device"]] += row["total"]
    devices = spanfold.device_summary(sample(relative)).to_pylist()
    assert sums == {(row["source_id"], row["device"]): row["idle_ns"] for row in devices}


def test_nsys_agrees_with_sql_on_its_own_tables(tmp_path):
    rows = spanfold.summary(sample(TWO_RANKS), "idle").to_pylist()
    ours = [(row["device"], row["name"], row["total"], row["calls"]) for row in rows]
    assert sorted(ours) == sorted(nsys_sql(tmp_path, TWO_RANKS, IDLE_SQL))


def test_the_command_names_the_waits_and_diff_takes_causes(tmp_path):
    paths = []
    for name, events in (("base", every_cause()), ("new", [*every_cause(), kernel("filler", 50, 20)])):
        paths.append(tmp_path / f"{name}.json")
        paths[-1].write_text(json.dumps({"traceEvents": events}))
    assert "50.00 µs  load batch > read" in cli("summary", paths[0], "--by", "idle").stdout
    rows = json.loads(cli("diff", *paths, "--by", "idle", "--format", "json").stdout)
    assert {row["name"]: row["change"] for row in rows if row["change"]} == {"host": -20_000}


def test_without_launches_it_says_what_to_record():
    result = cli("summary", shared("formats/rocprof/samples/mi350-pytorch-kernels.json.gz"), "--by", "idle")
    assert "unknown" in result.stdout
    assert "rocprofv3 --hip-trace" in result.stdout


def test_a_step_that_was_cut_out_is_not_passed_off_as_idle_time():
    profile = kineto("nccl-train")
    apart = (spanfold.summary(profile, "device", steps=[step])["idle_ns"][0].as_py() for step in (4, 6))
    assert sum(totals(spanfold.summary(profile, "idle", steps=[4, 6])).values()) == sum(apart)


def test_work_that_was_cut_out_is_not_passed_off_as_idle_time(tmp_path):
    (tmp_path / "all.json").write_text(
        json.dumps([kernel("a", 0, 50), kernel("b", 50, 9), kernel("c", 59, 20)])
    )
    cli("convert", tmp_path / "all.json", "--min-duration", "10us", "-o", tmp_path / "cut.parquet")
    result = cli("summary", tmp_path / "cut.parquet")
    assert "was idle" not in result.stdout
    assert "counts as idle time" in result.stderr


def test_a_device_that_was_never_idle_shows_zeros(tmp_path):
    (tmp_path / "busy.json").write_text(json.dumps([kernel("k", 0, 5)]))
    assert "host 0 ns" in " ".join(cli("summary", tmp_path / "busy.json", "--by", "idle").stdout.split())


def test_work_launched_before_the_recording_is_no_reason_to_record_more(tmp_path):
    events = [
        kernel("a", 0, 5),
        kernel("b", 100, 5),
        launch("cudaLaunchKernel", 1, 1, 9),
        kernel("c", 106, 5, 9),
    ]
    (tmp_path / "late.json").write_text(json.dumps(events))
    printed = cli("summary", tmp_path / "late.json", "--by", "idle").stdout
    assert "95.00 µs is among work launched before the recording" in printed
    assert "Record the host" not in printed
