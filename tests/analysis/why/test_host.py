"""The tables that lead to the host's code: by pass, by blocking call and by line."""

import pytest

import spanfold
from tests.analysis.why.samples import kineto, totals
from tests.traces import kernel, launch, profile_of, span


def frame(name, start, length):
    return span(name, start, length, cat="python_function")


def copy(name, start, length, correlation):
    return kernel(name, start, length, correlation) | {"cat": "gpu_memcpy"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("v100-train-memory", [195_866_000, 768_827_000, 35_920_000]),
        ("ns-resolution", [153_228_471, 313_693_168, 5_532_802]),
        ("nccl-train", [40_355_968, 122_751_592, 2_078_278]),
    ],
)
def test_passes_share_out_device_time_and_idle_time(name, expected):
    table = spanfold.summary(kineto(name), "pass").to_pydict()
    assert (table["name"], table["device_ns"]) == (["forward", "backward", "optimizer"], expected)
    assert [sum(table["idle_ns"])] == spanfold.device_summary(kineto(name))["idle_ns"].to_pylist()
    assert name != "v100-train-memory" or table["communication_ns"][1] == 357_343_000


def test_backward_work_goes_to_the_module_of_its_forward_operator(tmp_path):
    flow = {"cat": "fwdbwd", "name": "fwdbwd", "id": 1, "pid": span("", 0, 1)["pid"]}
    events = [
        frame("nn.Module: Linear_0", 0, 30),
        span("aten::mm", 5, 20, cat="cpu_op"),
        launch("cudaLaunchKernel", 6, 2, 1),
        kernel("gemm", 10, 7, 1),
        span("autograd::engine::evaluate_function: MmBackward0", 40, 30, cat="cpu_op"),
        span("MmBackward0", 42, 20, cat="cpu_op"),
        launch("cudaLaunchKernel", 45, 2, 2),
        kernel("gemm", 50, 15, 2),
    ]
    events += [flow | {"ph": "s", "ts": events[1]["ts"], "tid": events[1]["tid"]}]
    events += [flow | {"ph": "f", "bp": "e", "ts": events[5]["ts"], "tid": events[5]["tid"]}]
    modules = spanfold.summary(profile_of(tmp_path, events), "pass")["modules"].to_pylist()
    assert modules == [[{"name": "Linear", "total": 7000}], [{"name": "Linear", "total": 15_000}]]


@pytest.mark.parametrize(
    ("name", "line", "blocked", "calls"),
    [
        ("flux-diffusion", "diffusers/image_processor.py(190): pt_to_numpy", 113_918_926, 1),
        ("sglang-qwen3", "forward_batch_info.py(443): init_new", pytest.approx(493.24e6, abs=5000), 2),
    ],
)
def test_the_line_that_blocks_longest_in_real_traces(name, line, blocked, calls):
    first = spanfold.summary(kineto(name), "sync").to_pylist()[0]
    assert (first["name"].endswith(line), first["total"], first["calls"]) == (True, blocked, calls)


def blocked_by_item():
    return [
        frame("train.py(7): step", 0, 400),
        frame("torch/_tensor.py(40): wrapped", 1, 250),
        frame(f"/tmp/torchinductor_me/ys/cys{'3tk2ndp' * 7}.py(161): call", 1.5, 245),
        frame("<built-in method item of Tensor object at 0x7f0000000000>", 2, 240),
        span("aten::item", 3, 230, cat="cpu_op"),
        launch("cudaLaunchKernel", 4, 2, 1),
        kernel("slow", 10, 190, 1),
        launch("cudaMemcpyAsync", 20, 190, 2),
        copy("Memcpy DtoH (Device -> Pageable)", 200, 5, 2),
        frame("model.py(3): forward", 300, 90),
        span("aten::copy_", 301, 20, cat="cpu_op"),
        launch("cudaMemcpyAsync", 302, 3, 3),
        copy("Memcpy HtoD (Pinned -> Device)", 310, 40, 3),
    ]


def test_a_copy_blocks_only_if_its_call_waits_and_no_wrapper_is_the_line(tmp_path):
    [row] = spanfold.summary(profile_of(tmp_path, blocked_by_item()), "sync").to_pylist()
    assert (row["name"], row["total"], row["idle_ns"]) == ("train.py(7): step", 190_000, 100_000)


def test_without_stacks_the_operator_stands_for_the_line(tmp_path):
    events = [each for each in blocked_by_item() if each["cat"] != "python_function"]
    assert totals(spanfold.summary(profile_of(tmp_path, events), "sync")) == {"aten::item": 190_000}
    assert not len(spanfold.summary(profile_of(tmp_path, events), "line"))


def test_lines_have_what_they_launched_or_on_a_cpu_their_operators(tmp_path):
    table = spanfold.summary(profile_of(tmp_path, blocked_by_item()), "line")
    assert totals(table) == {"train.py(7): step": 195_000, "model.py(3): forward": 40_000}
    assert table["calls"].to_pylist() == [2, 1]
    on_cpu = [each for each in blocked_by_item() if each["cat"] in ("python_function", "cpu_op")]
    table = spanfold.summary(profile_of(tmp_path, on_cpu), "line")
    assert totals(table) == {"train.py(7): step": 230_000, "model.py(3): forward": 20_000}


def test_lines_share_out_all_of_a_real_traces_device_time():
    profile = kineto("qwen-h100")
    [work] = spanfold.sql(profile, "select sum(duration_ns) as ns from work")["ns"].to_pylist()
    assert sum(totals(spanfold.summary(profile, "line")).values()) == work


@pytest.mark.parametrize(
    ("name", "activity"),
    [
        ("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", "data loading"),
        ("_compile.compile_inner (dynamo_timed)", "compilation"),
    ],
)
def test_data_loading_and_compilation_are_named(tmp_path, name, activity):
    events = [
        *(launch("cudaLaunchKernel", at, 1, at + 1) for at in (0, 500)),
        *(kernel("k", at + 2, 8, at + 1) for at in (0, 500)),
        span(name, 100, 300, cat="user_annotation"),
    ]
    during = spanfold.summary(profile_of(tmp_path, events), "idle")["during"][0].as_py()
    assert {"what": "activity", "name": activity, "total": 300_000} in during


def test_other_gaps_say_what_the_work_was_queued_behind():
    [other] = (
        row for row in spanfold.summary(kineto("sglang-qwen3"), "idle").to_pylist() if row["name"] == "other"
    )
    assert [each["name"] for each in other["during"]] == ["an event (hipStreamWaitEvent)"]


def test_work_launched_before_the_recording_is_in_no_pass():
    passes = totals(spanfold.summary(kineto("resnet-checkpointing"), "pass"))
    query = "select sum(duration_ns) as ns from work where before_recording"
    [early] = spanfold.sql(kineto("resnet-checkpointing"), query)["ns"].to_pylist()
    assert passes["(launched before the recording)"] == early > passes["forward"]


def test_a_thread_that_launches_nothing_leaves_no_device_idle(tmp_path):
    events = [
        *(launch("cudaLaunchKernel", at, 1, at + 1) for at in (0, 900)),
        *(kernel("k", at + 2, 48, at + 1) for at in (0, 900)),
        launch("cudaEventSynchronize", 30, 25, 5000) | {"tid": 99},
    ]
    assert spanfold.summary(profile_of(tmp_path, events), "sync")["idle_ns"].to_pylist() == [0]


def test_a_slow_launch_is_not_said_to_be_an_event(tmp_path):
    events = [launch("cudaLaunchKernel", 0, 1, 1), kernel("a", 2, 8, 1)]
    events += [launch("cudaLaunchKernel", 5, 900, 2), kernel("b", 910, 8, 2)]
    [[behind]] = spanfold.summary(profile_of(tmp_path, events), "idle")["during"].to_pylist()
    assert behind["name"].startswith("its own launch")
