import json

import pytest

import spanfold
from spanfold.cli.main import main
from tests.analysis.summary.traces import span, steps_of, write
from tests.support import listed_cases, shared

GATE = "formats/gate"
CASES = listed_cases(f"{GATE}/expected.json")


def gate(*arguments):
    return main(["diff", *map(str, arguments), "--fail-over", "5%"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_the_verdict_is_right_and_the_old_rule_is_kept(case):
    pair = [shared(f"{GATE}/{case[side]}") for side in ("base", "new")]
    assert (gate(*pair), gate(*pair, "--gate", "sums")) == (case["exit"], case["exit_in_1.0"])


def test_real_steps_of_one_run_pass_against_each_other(tmp_path):
    profile = spanfold.read(shared("formats/kineto/traces/nccl-train.json.gz"))
    for name, steps in {"45": [4, 5], "456": [4, 5, 6], "5": 5, "6": 6}.items():
        spanfold.cut(profile, steps=steps).write(tmp_path / f"{name}.parquet")
    for pair in (("45", "456"), ("5", "6")):
        files = [tmp_path / f"{name}.parquet" for name in pair]
        assert (gate(*files), gate(*files, "--gate", "sums")) == (0, 1)


def test_it_says_what_it_compared_and_the_spread(tmp_path, capsys):
    base = write(tmp_path / "a.json", steps_of([100, 90, 110]))
    new = write(tmp_path / "b.json", steps_of([50, 50]))
    assert gate(base, new) == 0
    headline, heading, _, work, *_ = capsys.readouterr().out.splitlines()
    assert headline == "Faster: device work per step fell by 50.00%."
    assert heading.startswith("comparing the median step")
    assert " ".join(work.split()).endswith("-50.0% faster 3 → 2 20.0% → 0.0%")


def test_data_stays_apart_from_the_verdict(tmp_path, capsys):
    base, new = write(tmp_path / "a.json", steps_of([100])), write(tmp_path / "b.json", steps_of([150]))
    assert gate(base, new, "--format", "json") == 1
    out, err = capsys.readouterr()
    assert (json.loads(out)[0]["change"], err.startswith("Slower")) == (50_000, True)


def test_steps_leave_out_a_warm_up_on_both_sides(tmp_path):
    base, new = (
        write(tmp_path / "a.json", steps_of([100, 100])),
        write(tmp_path / "b.json", steps_of([900, 100])),
    )
    assert (gate(base, new), gate(base, new, "--steps", "1-")) == (1, 0)


def test_a_slower_host_fails_though_the_kernels_are_the_same(tmp_path):
    base = write(tmp_path / "a.json", steps_of([100, 100]))
    assert gate(base, write(tmp_path / "b.json", steps_of([100, 100], length=1200))) == 1


def test_work_from_before_the_recording_is_not_judged(tmp_path):
    base = write(tmp_path / "a.json", steps_of([100]))
    assert gate(base, write(tmp_path / "b.json", [*steps_of([100]), span("kernel", "old", -900, 905)])) == 0


def test_the_empty_step_that_ends_a_recording_is_not_judged(tmp_path):
    stub = span("user_annotation", "ProfilerStep#1", 1000, 4)
    base = write(tmp_path / "a.json", [*steps_of([100]), stub])
    assert gate(base, write(tmp_path / "b.json", steps_of([100, 100]))) == 0


def test_sums_of_unlike_amounts_of_work_are_doubted(tmp_path, capsys):
    base, new = (write(tmp_path / f"{n}.json", steps_of([100] * n, name="loop")) for n in (4, 3))
    assert gate(base, new) == 0
    assert "the typical kernel ran 25% less often" in " ".join(capsys.readouterr().out.split())
    assert gate(new, base, "--step-span", "loop") == 0


def reply(path, **phases):
    builder = spanfold.Builder("mine")
    for step, (phase, (ns, tokens)) in enumerate(phases.items()):
        builder.total(phase, ns, role="step", step=step, tokens=tokens)
    builder.build().write(path)
    return path


def test_a_faster_prefill_does_not_hide_a_slower_decode(tmp_path, capsys):
    base = reply(tmp_path / "a.parquet", prefill=(9000, 100), decode=(1000, 10))
    assert gate(base, reply(tmp_path / "b.parquet", prefill=(900, 100), decode=(1000, 5))) == 1
    assert "decode elapsed time per token grew by 100.00%" in capsys.readouterr().err


def test_a_reply_that_never_came_cannot_be_judged(tmp_path, capsys):
    base = reply(tmp_path / "a.parquet", prefill=(9000, 100), decode=(1000, 10))
    assert gate(base, reply(tmp_path / "b.parquet", prefill=(9000, 100))) == 2
    assert "only the base profile has decode steps" in capsys.readouterr().err


def without(events, *categories):
    return [each for each in events if each["cat"] not in categories]


def pair(folder, base, new):
    return write(folder / "a.json", base), write(folder / "b.json", new)


@pytest.mark.parametrize("dropped", [(), ("kernel", "cuda_runtime")], ids=["gpu", "cpu"])
def test_steps_on_one_side_only_are_no_change(tmp_path, dropped):
    events = without(steps_of([100] * 3), *dropped)
    files = pair(tmp_path, without(events, "user_annotation"), events)
    assert (gate(*files), gate(*files[::-1])) == (0, 0)


def test_fewer_and_slower_runs_without_steps_do_not_pass(tmp_path, capsys):
    assert gate(*pair(tmp_path, steps_of([100] * 4, name="loop"), steps_of([150] * 2, name="loop"))) == 2
    assert "for as many runs device work grew by 50.00%" in capsys.readouterr().err


def test_sums_leave_out_work_from_before_the_recording(tmp_path):
    events = steps_of([100] * 2, name="loop")
    assert gate(*pair(tmp_path, events, [*events, span("kernel", "old", -900, 905)])) == 0


def test_work_that_no_launch_ties_to_a_step_is_still_judged(tmp_path):
    base = steps_of([100] * 3)
    for kernel, exit in ((100, 0), (150, 1)):
        assert gate(*pair(tmp_path, base, without(steps_of([kernel] * 2), "cuda_runtime"))) == exit


def test_on_a_cpu_a_stub_is_told_from_a_short_step_by_its_operators(tmp_path):
    step = without(steps_of([1]), "kernel", "cuda_runtime")
    stub = span("user_annotation", "ProfilerStep#1", 1000, 100)
    assert gate(*pair(tmp_path, [*step, stub], step)) == 0
    short = [span("user_annotation", "ProfilerStep#1", 1000, 10), span("cpu_op", "aten::mm", 1001, 8)]
    assert gate(*pair(tmp_path, [*step, *short], step)) == 1


def served(*batches):
    """vLLM's steps, each of a number of prompt tokens and of generated ones, and as long as its kernel."""
    events = steps_of([kernel for *_, kernel in batches])
    for step, (prompt, generated, _) in zip(events[::4], batches, strict=True):
        step["name"] = f"execute_context_{int(prompt > 0)}({prompt})_generation_{generated}({generated})"
    return events


def test_batches_are_compared_with_batches_of_their_size(tmp_path):
    base = served((512, 3, 400), *[(0, 8, 100)] * 3)
    assert gate(*pair(tmp_path, base, served((1024, 3, 800), (0, 8, 100), (0, 1, 90), (0, 1, 90)))) == 0
    assert gate(*pair(tmp_path, base, served((512, 3, 500), (0, 8, 100)))) == 1
    assert gate(*pair(tmp_path, base, served((0, 8, 120), (0, 16, 120), (0, 16, 120)))) == 1


def test_it_says_what_the_median_hides_and_what_may_be_noise(tmp_path, capsys):
    assert gate(*pair(tmp_path, steps_of([100] * 4), steps_of([100, 100, 100, 500]))) == 0
    assert "the mean device work per step grew by 100.00%" in " ".join(capsys.readouterr().out.split())
    assert gate(*pair(tmp_path, steps_of([80, 100, 120]), steps_of([90, 110, 130]))) == 1
    assert "10.00%, which is within the spread" in " ".join(capsys.readouterr().out.split())


def test_another_model_is_pointed_out(tmp_path, capsys):
    table = "| model | test | t/s |\n| --- | --- | --- |\n| {} | tg8 | 50.00 ± 1.00 |\n"
    for name in ("llama", "qwen"):
        (tmp_path / f"{name}.md").write_text(table.format(name), encoding="utf-8")
    assert gate(tmp_path / "llama.md", tmp_path / "qwen.md") == 0
    assert "the base ran the model llama, and the new profile qwen" in capsys.readouterr().err


def test_calls_on_a_partition_hide_no_request_and_need_no_tokens(tmp_path):
    def log(name, prefill=2, decode_call=100):
        path = tmp_path / name
        calls = "Profiling Results (numa[0]): prepare: 1 us, total: 900 us, qlen: 32\n" * 3
        request = f"prefill length: 64, prefill time: {prefill}, prefill tps 1, "
        request += "decode length: 9, decode time: 3, decode tps 3\n"
        path.write_text(f"{calls}Profiling Results (numa[0]): total: {decode_call} us\n{request}")
        return path

    base = log("a.log")
    assert [gate(base, new) for new in (log("b.log"), log("c.log", 3), log("d.log", 2, 150))] == [0, 1, 1]


def test_one_run_is_the_same_as_a_dump_and_as_a_printed_table():
    files = [shared(f"formats/kt/samples/lora_tp2.{end}") for end in ("json", "table.txt")]
    assert (gate(*files), gate(*files[::-1])) == (0, 0)


def test_the_profile_that_lacks_the_steps_is_named(tmp_path, capsys):
    assert gate(*pair(tmp_path, steps_of([100] * 2), steps_of([100])), "--steps", "1-") == 2
    assert "b.json: " in capsys.readouterr().err


@pytest.mark.parametrize(
    "batch", [lambda size: (0, size), lambda size: (64 * size, 0)], ids=["decode", "prefill"]
)
def test_another_mix_of_the_same_batches_is_no_change(tmp_path, batch):
    def mix(small, large, slower=1.0):
        return served(*[(*batch(1), 100 * slower)] * small, *[(*batch(8), 120 * slower)] * large)

    files = pair(tmp_path, mix(1, 5), mix(5, 1))
    assert (gate(*files), gate(*files[::-1])) == (0, 0)
    assert gate(*pair(tmp_path, mix(5, 1), mix(1, 5, slower=1.2))) == 1


def test_prompts_of_unlike_lengths_are_doubted(tmp_path, capsys):
    assert gate(*pair(tmp_path, served((64, 0, 100)), served((512, 0, 400)))) == 0
    assert "64 tokens in the base and 512 in the new" in " ".join(capsys.readouterr().out.split())


def test_a_step_that_a_window_cut_through_is_not_judged(tmp_path, capsys):
    whole = write(tmp_path / "a.json", steps_of([100] * 3))
    for name, window in {"some": (500_000, 3_000_000), "none": (500_000, 1_005_000)}.items():
        spanfold.cut(spanfold.read(whole), window_ns=window).write(tmp_path / f"{name}.parquet")
    assert gate(tmp_path / "some.parquet", whole) == 0
    assert "2 → 3" in capsys.readouterr().out
    assert gate(tmp_path / "none.parquet", whole) == 2
    assert "no whole step of the base profile" in capsys.readouterr().err


def test_a_cut_that_drops_work_on_one_side_is_pointed_out(tmp_path, capsys):
    whole = write(tmp_path / "a.json", steps_of([100, 100, 4]))
    spanfold.cut(spanfold.read(whole), min_duration_ns=10_000).write(tmp_path / "b.parquet")
    gate(whole, tmp_path / "b.parquet")
    assert "The new profile was cut" in " ".join(capsys.readouterr().out.split())
