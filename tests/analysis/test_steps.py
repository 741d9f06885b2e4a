import json

import pytest

import spanfold
from spanfold.analysis.names import BEFORE
from spanfold.cli.main import main
from spanfold.cli.values import numbers
from tests.analysis.summary.traces import column, span, steps_of, trace, write
from tests.support import FIXTURES, shared

TRACES = "formats/kineto/traces"


def in_ms(table, name):
    return [round(each / 1e6, 2) for each in table[name].to_pylist()]


def test_exposed_communication_of_each_step_and_rank():
    table = spanfold.summary(spanfold.read(shared(f"{TRACES}/two-ranks")), "step")
    assert (table["step"].to_pylist(), table["rank"].to_pylist()) == ([551, 551, 552, 552], [0, 1, 0, 1])
    assert in_ms(table, "exposed_communication_ns") == [172.26, 134.34, 164.72, 169.19]


def test_elapsed_time_and_an_open_range(capsys):
    path = str(shared(f"{TRACES}/nccl-train.json.gz"))
    assert main(["summary", path, "--by", "step", "--steps", "5-", "--format", "json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [round(row["elapsed_ns"] / 1e6, 2) for row in rows] == [219.73, 224.94]
    assert all(row["busy_ns"] + row["idle_ns"] == row["elapsed_ns"] for row in rows)


def test_earlier_work_is_its_own_line_and_calls_are_the_hosts():
    profile = spanfold.read(shared(f"{TRACES}/qwen-h100.json.gz"))
    steps = spanfold.summary(profile, "step")
    assert steps["name"].to_pylist() == [BEFORE, "step 6"]
    assert (in_ms(steps, "busy_ns")[1], in_ms(spanfold.summary(profile, "device"), "busy_ns")) == (
        31.91,
        [45.65],
    )
    calls = column(spanfold.summary(profile, "op"), "calls", basis="device")
    assert (calls["aten::mm"], BEFORE in calls) == (96, True)
    shapes, product = (
        spanfold.summary(profile, "shape"),
        {"basis": "device", "shape": "[[8944,1024],[1024,2816]]"},
    )
    assert column(shapes, "calls", **product)["aten::mm"] == 48
    assert column(shapes, "mean", **product)["aten::mm"] == pytest.approx(84_500, abs=50)


def test_a_step_that_only_queues_work_is_as_long_as_the_work(tmp_path):
    events = steps_of([500, 500], length=20)
    events[-1]["ts"] += 500
    assert spanfold.summary(trace(tmp_path, events), "step")["elapsed_ns"].to_pylist() == [510_000, 520_000]


@pytest.mark.parametrize("stored", [False, True])
def test_any_span_can_be_the_step(tmp_path, stored):
    events = [
        *steps_of([30, 40, 50], name="iteration {}"),
        span("user_annotation", "iteration inner", 1020, 5),
    ]
    events[3]["ts"] += 965  # the first kernel runs into the second step
    profile = trace(tmp_path, events)
    if stored:
        profile.write(tmp_path / "t.parquet")
        profile = spanfold.read(tmp_path / "t.parquet")
    assert len(spanfold.summary(profile, "step")) == 0
    steps = spanfold.summary(profile, "step", step_span="Iteration *")
    assert column(steps, "busy_ns") == {"step 0": 30_000, "step 1": 40_000, "step 2": 50_000}
    later = spanfold.summary(profile, "name", step_span="iteration *", steps=numbers("--steps", ["1-"]))
    assert column(later, "total")["sgemm"] == 90_000


def test_a_total_can_be_the_step_and_a_wrong_name_is_refused():
    builder = spanfold.Builder("mine")
    for ns in (5, 7):
        builder.total("part", ns - 1, parent=builder.total("epoch", ns))
    assert column(spanfold.summary(builder.build(), "name", step_span="epoch", steps=1), "total")["part"] == 6
    with pytest.raises(spanfold.SpanfoldError, match="no host span is called 'epochs'"):
        spanfold.summary(builder.build(), step_span="epochs")


@pytest.mark.parametrize(
    ("name", "phase", "tokens"),
    [
        ("execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk55086sqsq32sqsk55086)", "decode", 32),
        ("execute_context_2(700)_generation_0(0)", "prefill", 700),
        ("execute_context_1(8)_generation_2(2)", "mixed", 10),
        ("step[DECODE bs=32]", "decode", 32),
        ("step[EXTEND bs=15 toks=15360]", "prefill", 15360),
        ("eval", None, None),
    ],
)
def test_a_servers_annotation_gives_the_phase_and_tokens(tmp_path, name, phase, tokens):
    (row,) = spanfold.summary(trace(tmp_path, steps_of([5], name=name)), "step", step_span=name).to_pylist()
    assert (row["phase"], row["tokens"]) == (phase, tokens)
    assert row["per_token"] == (1e6 / tokens if phase in ("prefill", "decode") else None)


def test_prefill_and_decode_are_never_one_figure():
    profile = spanfold.read(shared("formats/gate/reply.log"))
    (step,) = spanfold.summary(profile, "step").to_pylist()
    assert (step["prefill_per_token"], step["decode_per_token"], step["per_token"]) == (5e6, 20e6, None)
    tree = column(spanfold.summary(profile), "per_token")
    assert (tree["prompt eval"], tree["eval"], tree["total"]) == (5e6, 20e6, None)
    assert set(spanfold.summary(profile, "category")["per_token"].to_pylist()) == {None}


def test_an_old_recording_of_llama_tells_its_prefill_by_the_tokens():
    builder = spanfold.Builder("ggml")
    for step, (ns, tokens) in enumerate([(800, 8), (300, 1), (500, 1)]):
        builder.span("decode", step * 1000, ns, role="step", step=step, tokens=tokens)
    assert column(spanfold.summary(builder.build()), "per_token") == {"prefill": 100, "decode": 400}


def test_a_one_off_cost_is_pointed_out_and_can_be_left_out(capsys):
    path = str(shared("formats/kt/samples/steps_reset.jsonl"))
    for more, found in (([], True), (["--steps", "1-"], False)):
        assert main(["summary", path, "--by", "step", *more]) == 0
        assert ("weights.base_reload, 38.6%" in capsys.readouterr().out) == found


def test_a_table_with_no_rows_says_what_to_do(capsys):
    assert main(["summary", str(FIXTURES / "estimate/measured.csv"), "--by", "device"]) == 2
    assert "no device work" in capsys.readouterr().err


def test_the_steps_that_were_left_out_are_not_idle_time(tmp_path):
    profile = trace(tmp_path, steps_of([100] * 5))
    [device] = spanfold.summary(profile, "device", steps=[0, 1, 3]).to_pylist()
    assert (device["window_ns"], device["idle_ns"]) == (3_000_000, 2_700_000)


def test_a_wait_for_the_previous_step_s_work_is_counted_once(tmp_path):
    """The host queues 300 µs of work in 100, and then waits for that and for 300 µs more."""
    events = steps_of([300, 300], length=100)
    events[4]["dur"], events[7]["ts"] = 510, events[3]["ts"] + 300
    table = spanfold.summary(trace(tmp_path, events), "step")
    assert table["elapsed_ns"].to_pylist() == [310_000, 300_000]


def test_real_steps_share_out_the_devices_time():
    profile = spanfold.read(shared(f"{TRACES}/diff-test.json.gz"))
    steps = [row for row in spanfold.summary(profile, "step").to_pylist() if row["step"]]
    assert [row["elapsed_ns"] // 1000 for row in steps[1:]] == [117_128, 114_802, 123_104, 116_692, 116_143]
    assert all(0 < row["idle_ns"] == row["elapsed_ns"] - row["busy_ns"] for row in steps)


def test_the_first_step_starts_once_older_work_is_done():
    steps = spanfold.summary(spanfold.read(shared(f"{TRACES}/qwen-h100.json.gz")), "step")
    assert in_ms(steps, "elapsed_ns")[1] == 35.18


def test_a_step_that_a_window_cut_through_has_no_idle_time(tmp_path):
    profile = spanfold.cut(trace(tmp_path, steps_of([600] * 3)), window_ns=(500_000, 2_300_000))
    assert column(spanfold.summary(profile, "step"), "idle_ns") == {
        "step 0 (in part)": None,
        "step 1": 400_000,
        "step 2 (in part)": None,
    }


@pytest.mark.parametrize(
    ("later", "said"),
    [(0, "it alone spent 2.00 ms in compile"), (10, "it spent 2.00 ms in compile, and they 10.00 µs each")],
)
def test_a_first_step_s_cost_is_its_alone_only_if_no_other_has_it(tmp_path, capsys, later, said):
    events = [span("user_annotation", "ProfilerStep#0", 0, 3000), span("cpu_op", "compile", 1, 2000)]
    for step in (1, 2, 3):
        events.append(span("user_annotation", f"ProfilerStep#{step}", 2000 + 1000 * step, 1000))
        events.append(span("cpu_op", "compile" if later else "aten::mm", 2001 + 1000 * step, 10))
    assert main(["summary", str(write(tmp_path / "t.json", events)), "--by", "step"]) == 0
    assert said in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("stored", [False, True])
def test_a_cut_keeps_the_length_of_steps_whose_host_ran_ahead(tmp_path, stored):
    profile = spanfold.cut(spanfold.read(shared(f"{TRACES}/diff-test.json.gz")), steps=[1011, 1012, 1014])
    if stored:
        profile.write(tmp_path / "cut.parquet")
        profile = spanfold.read(tmp_path / "cut.parquet")
    steps = spanfold.summary(profile, "step")
    assert steps["elapsed_ns"].to_pylist() == [114_802_000, 123_104_000, 116_143_000]
    assert [sum(steps["idle_ns"].to_pylist())] == spanfold.device_summary(profile)["idle_ns"].to_pylist()


def test_a_window_leaves_no_whole_step_of_another_length():
    profile = spanfold.cut(
        spanfold.read(shared(f"{TRACES}/diff-test.json.gz")), window_ns=(130_000_000, 500_000_000)
    )
    whole = spanfold.sql(profile, "select step, elapsed_ns from steps where status = 'whole'")
    assert whole.to_pylist() == [{"step": 1011, "elapsed_ns": 114_802_000}]


def test_markers_that_overlap_on_several_threads(tmp_path):
    events = [
        span("user_annotation", "request", 500 * number, 900, tid=1 + number % 2) for number in range(4)
    ]
    profile = trace(tmp_path, events)
    assert spanfold.summary(profile, "step", step_start="request")["elapsed_ns"].to_pylist() == [500_000] * 3
    with pytest.warns(spanfold.SpanfoldWarning, match="2 spans called 'request' began during another"):
        assert len(spanfold.summary(profile, "step", step_span="request")) == 2


@pytest.mark.parametrize(("name", "means"), [("before", [17.87, 17.62]), ("after", [19.95, 20.02])])
@pytest.mark.filterwarnings("ignore")
def test_steps_from_a_marker_run_from_one_start_to_the_next(name, means):
    profile = spanfold.read(shared(f"formats/nsys/samples/two-ranks-nccl-{name}.sqlite.gz"))
    rows = spanfold.summary(profile, "step", step_start="FSDP::pre_forward*").to_pylist()
    lengths = (
        [row["elapsed_ns"] for row in rows if row["rank"] == rank and row["step"] is not None]
        for rank in (0, 1)
    )
    assert [round(sum(each) / len(each) / 1e6, 2) for each in lengths] == means


@pytest.mark.parametrize(("last_us", "status"), [(19, "empty"), (21, "whole")])
def test_a_last_step_with_one_stray_operator_is_a_stub(tmp_path, last_us, status):
    events = [
        event
        for step, length in enumerate([1000, 1000, last_us])
        for event in (
            span("user_annotation", f"ProfilerStep#{step}", 1000 * step, length),
            span("cpu_op", "aten::mm", 1000 * step + 1, 8),
        )
    ]
    profile = spanfold.read(write(tmp_path / "t.json", events))
    assert spanfold.sql(profile, "from steps")["status"].to_pylist() == ["whole", "whole", status]


@pytest.mark.parametrize("stored", [False, True])
def test_work_that_a_cut_dropped_between_its_steps_is_not_idle_time(tmp_path, stored):
    events = []
    for number in range(8):  # the host runs ahead, and the device is never idle
        events += [
            span("user_annotation", "backward" if number % 2 else "forward", 90 * number, 80),
            span("cuda_runtime", "cudaLaunchKernel", 90 * number + 1, 3, correlation=number + 1),
            span("kernel", "sgemm", 100 * number + 5, 100, correlation=number + 1),
        ]
    profile = trace(tmp_path, events)
    options = {"step_span": "backward", "steps": range(1, 4)}
    if stored:
        arguments = ["--step-span", "backward", "--steps", "1-3", "-o", str(tmp_path / "cut.parquet")]
        assert main(["convert", str(next(tmp_path.glob("*.json"))), *arguments]) == 0
        profile, options = spanfold.read(tmp_path / "cut.parquet"), {}
    [device] = spanfold.summary(profile, "device", **options).to_pylist()
    assert (device["busy_ns"], device["idle_ns"]) == (300_000, 0)
    assert spanfold.summary(profile, "step", **options)["idle_ns"].to_pylist() == [0, 0, 0]


def test_the_time_between_steps_is_told_beside_their_rate(tmp_path, capsys):
    events = steps_of([100] * 4, 1000, name="execute_context_0(0)_generation_8(8)")
    events = [each | {"dur": 400} if each["cat"] == "user_annotation" else each for each in events]
    assert main(["summary", str(write(tmp_path / "t.json", events)), "--by", "step"]) == 0
    assert "time between steps, which is 60% of all" in capsys.readouterr().out


def steps_in(profile, columns="step, elapsed_ns, idle_ns, status"):
    return spanfold.sql(profile, f"select {columns} from steps order by step").to_pylist()


def test_a_cut_keeps_its_steps_through_chrome_json(tmp_path):
    whole = trace(tmp_path, steps_of([1500, 100, 100]))
    spanfold.cut(whole, steps=range(1, 3)).write(tmp_path / "cut.json")
    again = spanfold.read(tmp_path / "cut.json")
    assert [row["elapsed_ns"] for row in steps_in(again)] == [490_000, 1_000_000]
    assert again.header.sources[0].cuts == ("steps 1-2",)
    assert "spanfoldCuts" not in again.header.sources[0].metadata


def test_an_open_range_that_starts_before_the_first_step_keeps_its_length():
    profile = spanfold.read(shared(f"{TRACES}/qwen-h100.json.gz"))
    steps = spanfold.summary(profile, "step", steps=range(1, 1000))
    assert in_ms(steps, "elapsed_ns") == [35.18]


@pytest.mark.parametrize("offset_ns", [-700_000, 700_000])
def test_an_offset_changes_no_step_of_a_window(tmp_path, offset_ns):
    cut = spanfold.cut(trace(tmp_path, steps_of([100] * 4)), window_ns=(500_000, 2_500_000))
    assert [row["status"] for row in steps_in(cut)] == ["partial", "whole", "partial"]
    assert steps_in(spanfold.merge([cut], offsets_ns=[offset_ns])) == steps_in(cut)


@pytest.mark.parametrize(
    ("options", "first"), [({"min_duration_ns": 20_000}, 1000), ({"categories": "kernel"}, 100)]
)
def test_a_cut_that_drops_the_hosts_records_keeps_the_length_of_steps(tmp_path, options, first):
    whole = trace(tmp_path, steps_of([100] * 3))
    assert [row["elapsed_ns"] for row in steps_in(spanfold.cut(whole, **options))] == [
        1000 * first,
        10**6,
        10**6,
    ]


def test_two_schedules_in_one_trace_do_not_share_steps(tmp_path):
    events = steps_of([100] * 4)
    events = [each | {"name": each["name"].replace("#2", "#0").replace("#3", "#1")} for each in events]
    with pytest.warns(spanfold.SpanfoldWarning, match="step numbers start again"):
        profile = trace(tmp_path, events)
    assert steps_in(profile, "step, elapsed_ns") == [{"step": n, "elapsed_ns": 10**6} for n in range(4)]


@pytest.mark.parametrize("suffix", [".parquet", ".json", ".pftrace"])
def test_a_thread_that_works_through_a_kept_step_does_not_become_parked(tmp_path, suffix):
    loader = [span("python_function", "loader.py(3): decode", 1000 * n + 1, 998, tid=2) for n in range(3)]
    spanfold.cut(trace(tmp_path, [*steps_of([100] * 3), *loader]), steps=1).write(tmp_path / f"cut{suffix}")
    query = "select sum(counted_ns) as ns from records where basis = 'wall'"
    assert spanfold.sql(spanfold.read(tmp_path / f"cut{suffix}"), query).to_pylist() == [{"ns": 1_998_000}]


@pytest.mark.parametrize(("name", "noted"), [("lora.table.txt", True), ("lora.json", False)])
def test_tokens_that_are_counted_in_each_layer_are_said_to_be(capsys, name, noted):
    assert main(["summary", str(FIXTURES / "kt" / name), "--by", "step"]) == 0
    assert ("once in each layer" in capsys.readouterr().out) == noted


def with_work_between(start, length, tid=1):
    """Steps of 400 µs that launch a kernel of 380, one every 1,000, and stepless work after each."""
    events = steps_of([380] * 4)
    events = [each | {"dur": 400} if each["cat"] == "user_annotation" else each for each in events]
    for step in range(4):
        events += [
            span("cuda_runtime", "cudaMemcpyAsync", 1000 * step + start, 3, correlation=50 + step),
            span("gpu_memcpy", "Memcpy HtoD", 1000 * step + start + 5, length, tid, correlation=50 + step),
        ]
    return events


def test_a_small_copy_between_kept_steps_leaves_their_pause_idle(tmp_path):
    [device] = spanfold.summary(
        trace(tmp_path, with_work_between(900, 10)), "device", steps=[1, 2, 3]
    ).to_pylist()
    assert (device["window_ns"], device["busy_ns"]) == (2_400_000, 3 * 380_000)


def test_a_prefetch_beside_the_first_kept_step_takes_none_of_its_work(tmp_path):
    steps = spanfold.summary(trace(tmp_path, with_work_between(900, 300, tid=2)), "step", steps=[1, 2])
    assert steps["busy_ns"].to_pylist() == [380_000] * 2
    assert steps["elapsed_ns"].to_pylist() == [390_000, 400_000]  # the first starts with its kernel
