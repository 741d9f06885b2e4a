import warnings

import pytest

import spanfold
from spanfold.analysis.database import Database
from spanfold.analysis.findings import findings
from spanfold.cli.answers import print_answer, print_findings
from spanfold.support.figures import amount
from tests.analysis.summary.traces import steps_of, trace
from tests.analysis.why.samples import sample
from tests.analysis.why.test_collectives import described, job
from tests.support import cli, samples, shared
from tests.traces import kernel, launch, profile_of, span


def sentences(profile):
    return [each.text for each in findings(Database(profile))]


def test_a_summary_opens_with_the_largest_and_its_command():
    path = shared("formats/kineto/traces/nccl-train.json.gz")
    opening = cli("summary", path).stdout.partition("\n\n")[0]
    assert opening.startswith("The GPU was idle 76% of the time, nearly all of it waiting for the host.")
    assert f"spanfold summary {path} --by idle" in opening


def test_nothing_is_said_of_a_busy_device_with_even_work(tmp_path):
    assert sentences(profile_of(tmp_path, [kernel(f"k{n}", 100 * n, 99) for n in range(5)])) == []


def test_the_largest_comes_first(tmp_path):
    events = [kernel("big", 0, 500), kernel("b", 500, 100), kernel("c", 800, 200)]
    assert sentences(profile_of(tmp_path, events)) == [
        "big took 62% of device time (500.00 µs).",
        "The GPU was idle 20% of the time.",
    ]


def test_a_straggler_is_named_with_how_many_ranks_are_present(tmp_path):
    profile = job(tmp_path, [[described("allreduce", length)] for length in (400, 100, 300)], world_size=8)
    expected = (
        "Ranks waited in collectives 62% of the time, mostly for rank 1 (3 of the job's 8 ranks are present)."
    )
    assert expected in sentences(profile)


def test_no_rank_is_blamed_where_each_waits_for_the_other(tmp_path):
    ranks = [[described("allreduce", length) for length in each] for each in ((100, 900), (900, 100))]
    [waiting] = [each for each in sentences(job(tmp_path, ranks)) if each.startswith("Ranks waited")]
    assert "for rank" not in waiting


def test_two_recordings_of_one_gpu_are_not_two_gpus(tmp_path):
    runs = [trace(tmp_path, steps_of([length] * 2), rank=0) for length in (100, 101)]
    assert any(each.startswith("The GPU was idle") for each in sentences(spanfold.merge(runs)))


@pytest.mark.parametrize(
    "path",
    [
        *samples("formats/kineto/traces/*.json.gz"),
        *samples("formats/kineto/traces/two-ranks"),
        *samples("formats/nsys/samples/*.gz"),
        *samples("formats/kt/samples/*_*.json*"),
        *samples("formats/qnn/samples/qhas*"),
        *samples("formats/ort/samples/*.gz"),
        *samples("formats/xplane/samples/*.pb.gz"),
    ],
)
def test_each_findings_command_prints_its_figure(path, capsys):
    database = Database(sample(path))
    for text, command in findings(database):
        by = command.rpartition(" ")[2]
        print_answer(database, by, 25) if by != "op" else print_findings(database, by)
        printed = " ".join(capsys.readouterr().out.split())
        assert text in printed
        if by == "op" and not text.startswith("Graph replays"):
            rows = spanfold.summary(sample(path), "op").to_pylist()
            assert (
                any(
                    f"{row['share']:.0%} of" in text and amount(row["self"], row["unit"]) in text
                    for row in rows[:5]
                )
                or "over 99%" in text
            )
        if by == "idle":
            idle, window = (
                sum(database.table("device")[each].to_pylist()) for each in ("idle_ns", "window_ns")
            )
            assert f"idle {idle / window:.0%} of" in text or idle / window > 0.99


def test_a_host_that_waits_for_the_gpu_is_not_blamed():
    said = " ".join(sentences(sample("formats/kineto/traces/sglang-qwen3.json.gz")))
    assert "waiting for the host" not in said
    assert "init_new" in said


def test_the_cost_of_recording_stacks_is_said_beside_a_host_bound_finding():
    for name, has_stacks in (("flux-diffusion", True), ("nccl-train", False)):
        [idle] = (
            each for each in sentences(sample(f"formats/kineto/traces/{name}.json.gz")) if "was idle" in each
        )
        assert ("with_stack" in idle) == has_stacks


def test_the_host_is_not_blamed_for_kernels_that_the_profiler_lost(tmp_path):
    events = steps_of([980] * 10)
    assert sentences(trace(tmp_path, events)) == []
    kept = [
        each for each in events if each["cat"] != "kernel" or each["args"]["correlation"] not in (4, 5, 6)
    ]
    with pytest.warns(spanfold.SpanfoldWarning, match="lost the kernels of 3 of the launches"):
        Database(profile := trace(tmp_path, kept)).table("device")
    with warnings.catch_warnings(action="ignore", category=spanfold.SpanfoldWarning):
        assert sentences(profile) == []


def test_a_first_step_s_cost_is_one_rank_s_and_no_sum_over_ranks(tmp_path):
    times = [(0, 1000), (1000, 100), (1100, 100)]
    events = [span(f"ProfilerStep#{step}", *each, cat="user_annotation") for step, each in enumerate(times)]
    events.append(span("aten::warm_up", 10, 900, cat="cpu_op"))
    [said] = sentences(spanfold.merge([trace(tmp_path, events, rank) for rank in range(3)]))
    assert "Step 0 took 1.00 ms" in said
    assert "spent 900.00 µs in aten::warm_up, 75.0% of all time" in said


def test_a_slow_loader_is_found_with_no_device(tmp_path):
    events = [
        span("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 0, 700, cat="user_annotation"),
        span("aten::mm", 700, 300, cat="cpu_op"),
    ]
    assert sentences(profile_of(tmp_path, events)) == ["Data loading took 70% of wall time (700.00 µs)."]


def blocking(line, start, correlation, tid=1):
    """A kernel of 100 µs, a wait for it, and 100 µs more."""
    return [
        launch("cudaLaunchKernel", start, 2, correlation),
        kernel("gemm", start + 5, 100, correlation),
        span(f"model.py({line}): f", start + 3, 104, cat="python_function", tid=tid),
        launch("cudaStreamSynchronize", start + 5, 100, 1000 + correlation, tid=tid),
    ]


def test_many_small_waits_are_summed(tmp_path):
    events = [event for number in range(30) for event in blocking(number, 200 * number, number + 1)]
    expected = (
        "The host was blocked for 3.00 ms in 30 places (30 calls), and the GPU was then idle for 2.90 ms."
    )
    assert expected in sentences(profile_of(tmp_path, events))


def test_a_thread_that_only_waits_does_not_block_the_host(tmp_path):
    events = [event for number in range(5) for event in blocking(9, 100 * number, number + 1, tid=2)]
    assert not any("blocked" in each for each in sentences(profile_of(tmp_path, events)))


def test_a_wait_is_not_blamed_for_a_device_that_it_did_not_wait_for(tmp_path):
    events = []
    for number in range(5):
        start = 120 * number
        events += blocking(9, start + 8, number + 1)
        events += [
            launch("cudaLaunchKernel", start, 2, 50 + number),
            kernel("fill", start + 3, 2, 50 + number, pid=2),
        ]
    [row] = spanfold.summary(profile_of(tmp_path, events), "sync").to_pylist()
    assert row["idle_ns"] == 4 * 20_000


@pytest.mark.parametrize(
    "events", [[("enumerate(DataLoader)", 700)], [("enumerate(DataLoader)", 0), ("aten::mm", 0)]]
)
def test_no_loader_is_found_without_operators_or_time(tmp_path, events):
    spans = [
        span(name, 0, length, cat="cpu_op" if "::" in name else "user_annotation") for name, length in events
    ]
    assert sentences(profile_of(tmp_path, spans)) == []
