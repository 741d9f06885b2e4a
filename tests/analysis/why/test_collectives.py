import json

import pytest

import spanfold
from spanfold.cli.main import main
from tests.analysis.why.samples import TWO_RANKS, kineto, nsys_sql, sample, totals
from tests.support import cli, shared
from tests.traces import kernel, launch, load_exactly, read_quietly

WAITING_SQL = """
with numbered as (
  select deviceId, end - start length, row_number() over (partition by globalPid order by start) nth
  from CUPTI_ACTIVITY_KIND_KERNEL join StringIds on id = demangledName where value like 'nccl%'),
matched as (select *, min(length) over (partition by nth) latency from numbered)
select deviceId, count(*), sum(length), sum(latency), sum(length - latency) from matched group by 1
"""


def job(folder, ranks, world_size=None):
    """A folder of traces, from each rank's (kernel, microseconds, args)."""
    for rank, collectives in enumerate(ranks):
        events = []
        for number, (name, length, args) in enumerate(collectives, 1):
            start = 1000 * number + 77_000 * rank  # the clocks disagree
            events += [launch("cudaLaunchKernel", start, 1, number), kernel(name, start + 5, length, number)]
            events[-1]["args"] |= args
        info = {"rank": rank, "world_size": world_size or len(ranks)}
        (folder / f"{rank}.json").write_text(json.dumps({"traceEvents": events, "distributedInfo": info}))
    return read_quietly(folder)


def described(kind, length, sent=250_000, received=250_000, group=(0, 1, 2, 3)):
    args = {"Collective name": kind, "In msg nelems": sent, "Out msg nelems": received, "dtype": "Float"}
    args |= {"Group size": len(group), "Process Group Name": "1", "Process Group Ranks": str(list(group))}
    return "ncclDevKernel_Generic", length, args


def by_kind(profile, **options):
    return {row["name"]: row for row in spanfold.summary(profile, "collective", **options).to_pylist()}


@pytest.mark.parametrize(
    ("kind", "sent", "received", "name", "factor"),
    [
        ("allreduce", 250_000, 250_000, "all-reduce", 1.5),
        ("_allgather_base", 62_500, 250_000, "all-gather", 0.75),
        ("_reduce_scatter_base", 250_000, 62_500, "reduce-scatter", 0.75),
        ("all_to_allv", 250_000, 999, "all-to-all", 0.75),
        ("gather", 62_500, 250_000, "gather", 0.75),
        ("scatter", 250_000, 62_500, "scatter", 0.75),
        ("broadcast", 250_000, 250_000, "broadcast", 1),
    ],
)
def test_the_shortest_is_the_latency_and_its_rank_the_straggler(tmp_path, kind, sent, received, name, factor):
    profile = job(tmp_path, [[described(kind, length, sent, received)] for length in (400, 300, 100, 200)])
    row = by_kind(profile)[name]
    assert (row["total"], row["latency"], row["waiting"]) == (1_000_000, 400_000, 600_000)
    assert (row["size"], row["slowest_rank"], row["waits_for"]) == (1_000_000, 2, "rank 2")
    assert row["bus_gb_per_s"] == pytest.approx(10 * factor)


def test_groups_are_matched_apart(tmp_path):
    groups = [(0, 1), (0, 1), (2, 3), (2, 3)]
    lengths = (100, 110, 500, 530)
    profile = job(
        tmp_path, [[described("allreduce", n, group=g)] for n, g in zip(lengths, groups, strict=True)]
    )
    assert by_kind(profile)["all-reduce"]["waiting"] == 40_000


@pytest.mark.parametrize(
    ("name", "ranks"),
    [("ncclKernel_AllReduce", [[100, 200], [200]]), ("ncclKernel_SendRecv", [[100], [200], [300]])],
    ids=["different counts", "point to point"],
)
def test_what_cannot_be_matched_has_no_waiting(tmp_path, name, ranks):
    [row] = by_kind(job(tmp_path, [[(name, n, {}) for n in lengths] for lengths in ranks])).values()
    assert (row["waiting"], row["waits_for"], row["unmatched"]) == (None, None, 3)


def test_an_older_trace_is_named_by_the_spans_around_its_launches():
    table = spanfold.summary(kineto("two-ranks"), "collective")
    assert totals(table) == {"all-to-all": 412_103_000, "all-gather": 211_047_000, "all-reduce": 152_102_000}
    assert {(row["ranks"], row["world_size"]) for row in table.to_pylist()} == {(2, 128)}


def test_rank_0_waits_for_rank_1_in_step_551():
    printed = cli(
        "summary", shared("formats/kineto/traces/two-ranks"), "--by", "collective", "--steps", 551
    ).stdout
    assert "2 of the job's 128 ranks are present" in printed
    # The kernels that end together: 62.783 - 57.924 and 11.727 - 8.370 ms.
    assert "The others wait most for rank 1: 8.22 ms" in printed


def test_traces_that_lack_some_kernels_match_only_those_that_end_together():
    rows = by_kind(kineto("two-ranks"))
    assert {name: (row["waiting"], row["unmatched"], row["slowest_rank"]) for name, row in rows.items()} == {
        "all-to-all": (62_783_000 - 57_924_000, 6, 1),
        "all-reduce": (11_727_000 - 8_370_000 + 36_158_000 - 13_838_000, 4, 1),
        "all-gather": (42_744_000 - 42_496_000 + 63_644_000 - 62_163_000, 0, 1),
    }
    assert rows["all-to-all"]["bus_gb_per_s"] == pytest.approx(419_430_400 / 57_924_000 * 127 / 128)


def test_all_reduces_of_different_sizes_are_different_collectives(tmp_path):
    small, large = (described("allreduce", length, size, size) for length, size in ((10, 1), (300, 999)))
    row = by_kind(job(tmp_path, [[small, large], [large]]))["all-reduce"]
    assert (row["waiting"], row["unmatched"]) == (0, 1)


def test_kernels_that_did_not_run_together_are_not_matched(tmp_path):
    for rank, starts in enumerate([(0, 10_000, 20_000), (5_000_000, 5_010_000, 5_090_000)]):
        events = [kernel("ncclKernel_AllReduce", start, 100 + 10 * rank) for start in starts]
        trace = {"traceEvents": events, "distributedInfo": {"rank": rank}}
        (tmp_path / f"{rank}.json").write_text(json.dumps(trace))
    row = by_kind(read_quietly(tmp_path))["all-reduce"]
    assert (row["waiting"], row["unmatched"]) == (20_000, 2)


def test_one_rank_has_sizes_and_bandwidth_but_no_waiting():
    events, _ = load_exactly(shared("formats/kineto/traces/nccl-train.json.gz"))
    kernels = [
        e for e in events if e.get("cat") == "kernel" and e["args"].get("Collective name") == "allreduce"
    ]
    size, time = sum(4 * e["args"]["In msg nelems"] for e in kernels), sum(e["dur"] for e in kernels)
    row = by_kind(kineto("nccl-train"))["all-reduce"]
    assert (row["calls"], row["bytes"], row["total"], row["waiting"]) == (len(kernels), size, time, None)
    assert row["bus_gb_per_s"] == pytest.approx(size / time)


def test_nsys_agrees_with_sql_on_its_own_tables(tmp_path):
    devices = nsys_sql(tmp_path, TWO_RANKS, WAITING_SQL)
    rows = by_kind(sample(TWO_RANKS))
    ours = [sum(row[key] for row in rows.values()) for key in ("calls", "total", "latency", "waiting")]
    assert ours == list(map(sum, zip(*devices, strict=True)))[1:]
    assert rows["all-to-all"]["slowest_rank"] == min(devices, key=lambda each: each[-1])[0]


def test_diff_compares_each_kind(tmp_path):
    for name in ("base", "new"):
        (tmp_path / name).mkdir()
    base, new = (
        job(tmp_path / name, [[described("allreduce", n), described("broadcast", 5)]] * 2)
        for name, n in (("base", 100), ("new", 150))
    )
    rows = spanfold.diff(base, new, "collective").to_pylist()
    assert {row["name"]: row["change"] for row in rows} == {"all-reduce": 100_000, "broadcast": 0}


def test_unrelated_runs_are_not_matched(tmp_path):
    for name, length, size in (("small", 100, 2), ("large", 900, 8)):
        (tmp_path / name).mkdir()
        job(tmp_path / name, [[described("allreduce", length)]] * 2, world_size=size)
    rows = spanfold.summary(read_quietly(tmp_path), "collective").to_pylist()
    found = [(row["run"], row["total"], row["waiting"], row["waits_for"], row["world_size"]) for row in rows]
    assert found == [("large", 1_800_000, 0, None, 8), ("small", 200_000, 0, None, 2)]


def test_a_gather_has_the_bus_bandwidth_of_nccl_tests():
    assert by_kind(sample("formats/misread/gather"))["gather"]["bus_gb_per_s"] == pytest.approx(100)


def test_the_straggler_is_numbered_by_its_own_device_ordinal():
    [row] = by_kind(sample("formats/misread/nsys-gpu-order.sqlite")).values()
    assert row["waits_for"] == "rank 0"


def test_the_notes_bear_out_the_findings(tmp_path, capsys):
    job(tmp_path, [[described("allreduce", length)] for length in (400, 100, 300)])
    assert main(["summary", str(tmp_path), "--by", "collective"]) == 0
    printed = capsys.readouterr().out
    # The three devices are busy for 800 µs in all, of which 300 + 200 are waiting.
    assert "Ranks waited in collectives 62% of the time" in printed
    assert "500.00 µs that ranks wait, which is 62% of the time." in " ".join(printed.split())
    assert "Of the devices' 800.00 µs, 800.00 µs (100%) is communication with no computation" in printed
