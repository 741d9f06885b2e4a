import json

import pytest

import spanfold
from spanfold.cli.main import main
from tests.analysis.summary.traces import span, steps_of, write
from tests.support import FIXTURES, listed_cases, shared

GATE = "formats/gate"
CASES = listed_cases(f"{GATE}/expected.json")
VERDICTS = listed_cases("formats/verdicts/expected.json")

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")


def gate(*arguments):
    return main(["diff", *map(str, arguments), "--fail-over", "5%"])


def judged(base, new, **options):
    return spanfold.verdict(spanfold.read(base), spanfold.read(new), fail_over="5%", **options)


@pytest.mark.parametrize("case", VERDICTS, ids=lambda case: case["why"])
def test_it_passes_only_on_evidence(case):
    pair = [shared(f"formats/verdicts/{case[side]}") for side in ("base", "new")]
    assert gate(*pair, *case["options"]) in case["right_exits"]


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


def test_it_says_what_it_compared_and_the_spread(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    base = write(tmp_path / "a.json", steps_of([100, 90, 110]))
    new = write(tmp_path / "b.json", steps_of([50, 50]))
    assert gate(base, new) == 0
    headline, heading, work, *_ = capsys.readouterr().out.splitlines()
    assert headline == "Faster: device work per step fell by 50.0%."
    assert heading.split() == ["case", "base", "new", "change", "samples", "spread"]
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
    assert gate(base, new) == 2
    assert "ran its work 25% less often" in " ".join(capsys.readouterr().out.split())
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
    assert "decode elapsed time per token grew by 100.0%" in capsys.readouterr().err


def test_a_reply_that_never_came_cannot_be_judged(tmp_path, capsys):
    base = reply(tmp_path / "a.parquet", prefill=(9000, 100), decode=(1000, 10))
    assert gate(base, reply(tmp_path / "b.parquet", prefill=(9000, 100))) == 2
    assert "the new profile lacks decode" in capsys.readouterr().err


def without(events, *categories):
    return [each for each in events if each["cat"] not in categories]


def pair(folder, base, new):
    return write(folder / "a.json", base), write(folder / "b.json", new)


def test_steps_on_one_side_only_cannot_be_judged(tmp_path):
    events = steps_of([100] * 3)
    verdict = judged(*pair(tmp_path, without(events, "user_annotation"), events))
    assert (verdict.exit_code, "only one profile has steps" in verdict.reason) == (2, True)


def test_fewer_and_slower_runs_without_steps_do_not_pass(tmp_path):
    once = span("user_annotation", "main", -10, 50_000)
    base, new = steps_of([100] * 4, name="loop"), steps_of([150] * 2, name="loop")
    verdict = judged(*pair(tmp_path, [once, *base], [once, *new]))
    assert (verdict.exit_code, {case.word for case in verdict.cases}) == (2, {"not judged"})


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
    base = served((512, 3, 400), *[(0, 8, 100)] * 9)
    assert gate(*pair(tmp_path, base, served((512, 3, 400), *[(0, 8, 100)] * 9, (0, 1, 90)))) == 0
    assert gate(*pair(tmp_path, base, served((512, 3, 400), (0, 8, 100), (0, 1, 90)))) == 2
    assert gate(*pair(tmp_path, base, served((1024, 3, 800), *[(0, 8, 100)] * 9))) == 2
    assert gate(*pair(tmp_path, base, served((512, 3, 500), (0, 8, 100)))) == 1
    assert gate(*pair(tmp_path, base, served((0, 8, 120), (0, 16, 120), (0, 16, 120)))) == 1


def test_from_five_steps_the_mean_is_judged_without_the_slowest(tmp_path):
    base = steps_of([100] * 6)
    assert judged(*pair(tmp_path, base, steps_of([100] * 5 + [500]))).exit_code == 0
    verdict = judged(*pair(tmp_path, base, steps_of([100] * 4 + [500] * 2)))
    assert (verdict.exit_code, verdict.reason) == (1, "Slower: mean device work per step grew by 80.0%.")


@pytest.mark.parametrize(
    ("base", "new", "word"),
    [
        ([80, 100, 120], [90, 110, 130], "within noise"),
        ([98, 100, 102], [108, 110, 112], "slower"),
        ([100] * 7 + [120], [90] + [110] * 7, "slower"),
    ],
)
def test_noise_changes_the_words_and_not_the_exit_code(tmp_path, base, new, word):
    verdict = judged(*pair(tmp_path, steps_of(base), steps_of(new)))
    assert (verdict.exit_code, verdict.cases[0].word) == (1, word)
    assert verdict.reason.startswith(word.capitalize())
    assert ("vary too widely" in verdict.reason) == (word == "within noise")


def bench(path, *rows):
    """llama-bench's table, from rows of a model, a number of threads and a rate."""
    lines = [f"| {model} | {threads} | tg8 | {rate} ± 1.00 |\n" for model, threads, rate in rows]
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        "| model | threads | test | t/s |\n|---|---|---|---|\n" + "".join(lines), encoding="utf-8"
    )
    return path


def test_another_model_is_not_judged_and_another_setting_is(tmp_path, capsys):
    base = bench(tmp_path / "a.md", ("llama", 8, 50))
    assert gate(base, bench(tmp_path / "b.md", ("qwen", 8, 100))) == 2
    assert capsys.readouterr().out.startswith("The runs differ in model (llama → qwen).\nCannot judge")
    assert gate(base, bench(tmp_path / "c.md", ("llama", 4, 25))) == 1
    assert capsys.readouterr().out.startswith("The runs differ in threads (8 → 4).\nSlower")


@pytest.mark.parametrize("other", [("qwen", 8), ("llama", 4)], ids=["model", "setting"])
@pytest.mark.parametrize("in_one_file", [True, False])
def test_what_a_side_has_several_of_are_cases(tmp_path, other, in_one_file):
    def side(name, *rows):
        for number, part in enumerate([rows] if in_one_file else [[row] for row in rows]):
            bench(tmp_path / name / f"{number}.md", *part)
        return tmp_path / name

    base = side("base", ("llama", 8, 50), (*other, 500))
    assert judged(base, side("same", (*other, 500), ("llama", 8, 50))).exit_code == 0
    assert judged(base, side("slower", ("llama", 8, 100), (*other, 450))).exit_code == 1
    assert judged(base, side("dropped", ("llama", 8, 50))).exit_code == 2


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


def test_prompts_of_unlike_lengths_are_not_judged(tmp_path):
    base = reply(tmp_path / "a.parquet", prefill=(6400, 64))
    assert judged(base, reply(tmp_path / "b.parquet", prefill=(7000, 70))).exit_code == 0
    verdict = judged(base, reply(tmp_path / "c.parquet", prefill=(25_600, 512)))
    assert (verdict.exit_code, "64 tokens in the base and 512 in the new" in verdict.reason) == (2, True)


def test_a_step_that_a_window_cut_through_is_not_judged(tmp_path, capsys):
    whole = write(tmp_path / "a.json", steps_of([100] * 3))
    for name, window in {"some": (500_000, 3_000_000), "none": (500_000, 1_005_000)}.items():
        spanfold.cut(spanfold.read(whole), window_ns=window).write(tmp_path / f"{name}.parquet")
    assert gate(tmp_path / "some.parquet", whole) == 0
    assert "2 → 3" in capsys.readouterr().out
    assert gate(tmp_path / "none.parquet", whole) == 2
    assert "the base has no whole step" in capsys.readouterr().err


def test_a_cut_that_drops_work_on_one_side_is_pointed_out(tmp_path, capsys):
    whole = write(tmp_path / "a.json", steps_of([100, 100, 4]))
    spanfold.cut(spanfold.read(whole), min_duration_ns=10_000).write(tmp_path / "b.parquet")
    gate(whole, tmp_path / "b.parquet")
    assert "The runs differ in cut (none → without durations under 10us)" in " ".join(
        capsys.readouterr().out.split()
    )


def test_more_work_in_a_shorter_step_passes_by_elapsed_time(tmp_path):
    files = pair(tmp_path, steps_of([100] * 3), steps_of([200] * 3, length=800))
    assert (gate(*files), gate(*files, "--gate", "elapsed")) == (1, 0)
    assert gate(*files[::-1], "--gate", "elapsed") == 1


def test_the_verdict_is_written_as_python_returns_it(tmp_path):
    files = pair(tmp_path, steps_of([100] * 3), steps_of([150] * 3))
    assert [gate(*files, "--verdict", tmp_path / f"v.{end}") for end in ("json", "md", "txt")] == [1, 1, 2]
    written, verdict = json.loads((tmp_path / "v.json").read_bytes()), judged(*files)
    assert (written, bool(verdict)) == (verdict.to_dict(), False)
    assert (written["outcome"], written["exit_code"], written["fail_over"]) == ("fail", 1, 0.05)
    case = written["cases"][0]
    assert (case["base"]["median"], case["new"]["median"], case["change"]) == (100_000, 150_000, 0.5)
    row = "| device work per step | 100.00 µs | 150.00 µs | +50.0% | slower | 3 | 0.0% |"
    assert row in (tmp_path / "v.md").read_text("utf-8")


def test_names_stay_text_in_markdown(tmp_path):
    base, new = (bench(tmp_path / f"{n}.md", (name, 8, 50)) for n, name in enumerate(("a", "<b>[x](y) @me")))
    assert r"&lt;b&gt;\[x\](y) \@me" in judged(base, new).to_markdown()


@pytest.mark.parametrize("limit", ["5", 5, "0.05", -0.1, float("nan"), "five%"])
def test_an_unclear_limit_is_refused(limit):
    profile = spanfold.read(FIXTURES / "ggml/whisper.log")
    with pytest.raises(spanfold.SpanfoldError, match="percentage"):
        spanfold.verdict(profile, profile, fail_over=limit)


def test_lost_kernels_cannot_pass_stored_or_not(tmp_path):
    events = steps_of([100] * 4)
    base, new = pair(tmp_path, events, events[:7] + events[8:])
    spanfold.read(new).write(tmp_path / "b.parquet")
    for verdict in (judged(base, new), judged(base, tmp_path / "b.parquet"), judged(new, base)):
        assert (verdict.exit_code, "lost the kernels of 1 of its launches" in verdict.reason) == (2, True)
    assert judged(*pair(tmp_path, events, events[:-1])).exit_code == 0


@pytest.mark.parametrize(
    ("steps", "name", "after", "cause"),
    [
        (8, "ProfilerStep#{}", [], "kernels of 4 of"),
        (2, "ProfilerStep#{}", [span("cuda_runtime", "cudaDeviceSynchronize", 1900, 5)], "kernels of 1 of"),
        (80, "loop", [], "the last 50.0% of"),
    ],
)
def test_kernels_that_stop_half_way_cannot_pass(tmp_path, steps, name, after, cause):
    events = steps_of([100] * steps, name=name)
    half = events[: steps * 2] + without(events[steps * 2 :], "kernel")
    verdict = judged(*pair(tmp_path, events + after, half + after))
    assert (verdict.exit_code, cause in verdict.reason) == (2, True)


@pytest.mark.parametrize(("kept", "code"), [(100, 0), (99, 0), (97, 2), (70, 2)])
def test_one_step_that_lacks_its_last_kernels_is_not_faster(tmp_path, kept, code):
    host = [span("user_annotation", "ProfilerStep#0", 0, 600)]
    host += [span("cuda_runtime", "cudaLaunchKernel", 5 * n + 1, 3, correlation=n + 1) for n in range(100)]
    kernels = [span("kernel", "sgemm", 100 * n + 10, 100, correlation=n + 1) for n in range(100)]
    verdict = judged(*pair(tmp_path, host + kernels, host + kernels[:kept]))
    assert (verdict.exit_code, "have no kernels" in verdict.reason) == (code, bool(code))


def test_a_rise_that_rounds_to_the_limit_is_just_over_it(tmp_path, capsys):
    base, new = (steps_of([100] * 3, length) for length in (10_000, 10_504))
    assert gate(*pair(tmp_path, base, new)) == 1
    assert "grew by 5.0%, just over the limit of 5%" in capsys.readouterr().err


def test_work_in_no_step_is_said_not_to_be_judged(tmp_path):
    events = steps_of([100, 300])
    del events[4]
    assert "Not judged: 75.0% of" in judged(*pair(tmp_path, events, events)).reason


def test_bad_input_leaves_no_earlier_verdict_standing(tmp_path):
    base, verdict = write(tmp_path / "a.json", steps_of([100])), tmp_path / "v.json"
    for new, code in ((base, 0), (tmp_path / "absent.json", 2)):
        assert gate(base, new, "--verdict", verdict) == json.loads(verdict.read_bytes())["exit_code"] == code


def test_a_stored_trace_that_was_cut_short_cannot_pass(tmp_path):
    base, new = pair(tmp_path, steps_of([100] * 4), steps_of([100] * 4))
    new.write_bytes(new.read_bytes()[:-40])
    spanfold.read(new).write(tmp_path / "b.parquet")
    assert [gate(base, tmp_path / "b.parquet", "--gate", each) for each in ("auto", "sums")] == [2, 2]


def ranks(folder, *kernels):
    folder.mkdir()
    for rank, kernel in enumerate(kernels):
        write(folder / f"{rank}.json", steps_of([kernel] * 3), rank)
    return folder


def test_any_rank_that_grew_fails_unless_load_has_moved(tmp_path):
    base = ranks(tmp_path / "base", 100, 200)
    assert judged(base, ranks(tmp_path / "swapped", 200, 100)).exit_code == 0
    assert judged(base, ranks(tmp_path / "even", 150, 150)).reason.startswith("Faster")
    verdict = judged(base, ranks(tmp_path / "slower", 150, 200))
    assert (verdict.exit_code, "device work per step on rank 0" in verdict.reason) == (1, True)


def test_unrelated_traces_in_a_folder_are_cases(tmp_path):
    def side(name, *kernels):
        (tmp_path / name).mkdir()
        for number, kernel in enumerate(kernels):
            events = [each | {"ts": each["ts"] + number * 10**6} for each in steps_of([kernel] * 2)]
            write(tmp_path / name / f"{number}.json", events)
        return tmp_path / name

    base = side("base", 10, 500, 900)
    assert judged(base, side("slower", 20, 500, 900)).exit_code == 1
    assert judged(base, side("dropped", 10, 500)).exit_code == 2


def test_several_runs_on_a_side_are_its_samples(tmp_path, capsys):
    runs = {"a": [100, 101, 99], "noisy": [100, 180, 102], "slow": [110, 111, 112, 113]}
    for commit, kernels in runs.items():
        for kernel in kernels:
            trace = write(tmp_path / f"{commit}-{kernel}.json", steps_of([kernel] * 6))
            spanfold.write_dataset(trace, tmp_path / "lake", labels={"commit": commit})
    assert gate(tmp_path / "lake", "--base", "commit=a", "--new", "commit=noisy") == 0
    capsys.readouterr()
    assert gate(tmp_path / "lake", "--base", "commit=a", "--new", "commit=slow") == 1
    assert "100.00 µs 111.50 µs +11.5% slower 3 → 4" in " ".join(capsys.readouterr().out.split())
    assert gate(tmp_path / "lake", "--base", "commit=a") == 2


@pytest.mark.parametrize(
    ("values", "kept", "code"),
    [(["a", "b", "c"], 3, 1), (["1", "8", "32"], 3, 1), (["r0", "r1", "r2"], 3, 0), (["a", "b", "c"], 2, 2)],
)
def test_labels_that_say_what_ran_make_cases_and_counters_do_not(tmp_path, values, kept, code):
    for commit, kernels in {"old": [500, 900, 100], "new": [500, 900, 200][:kept]}.items():
        for value, kernel in zip(values, kernels, strict=False):
            trace = write(tmp_path / f"{commit}-{value}.json", steps_of([kernel]))
            spanfold.write_dataset(trace, tmp_path / "lake", labels={"commit": commit, "job": value})
    assert gate(tmp_path / "lake", "--base", "commit=old", "--new", "commit=new") == code


def edited(folder, fixture, *changes):
    text = (FIXTURES / fixture).read_text("utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "new.log").write_text(text, encoding="utf-8")
    return FIXTURES / fixture, folder / "new.log"


def test_a_benchmark_that_runs_for_a_set_time_is_compared_per_call(tmp_path):
    times = [("200.00 ", "440.00 "), ("1300.00", "2860.00"), ("500.00", "1100.00"), ("2000.00", "4400.00")]
    means = [("0.0200", "0.0220"), ("0.1300", "0.1430"), ("0.0500", "0.0550"), ("0.2000", "0.2200")]
    verdict = judged(*edited(tmp_path, "trtexec/profile.log", ("10000 it", "20000 it"), *times, *means))
    assert (verdict.exit_code, verdict.cases[0].change) == (1, pytest.approx(0.1))
    assert judged(*edited(tmp_path, "litert/benchmark.log", ("count=20", "count=50"))).exit_code == 0


def test_a_faster_decoder_does_not_hide_a_slower_encoder(tmp_path):
    verdict = judged(*edited(tmp_path, "ggml/whisper.log", ("1200.00", "1320.00"), (" 300.00", " 100.00")))
    assert [str(each) for each in verdict.cases if each.failed] == [
        "encode elapsed time per call grew by 10.0%"
    ]


def test_a_prefill_that_counts_cached_tokens_is_not_judged():
    verdict = judged(*(shared(f"formats/misread/ollama-{each}.json") for each in ("cached", "uncached")))
    assert {case.name: case.word for case in verdict.cases} == {"decode": "the same", "prefill": "not judged"}
    assert (verdict.exit_code, "cached tokens" in verdict.reason) == (0, True)


def test_ollama_models_are_told_apart(tmp_path):
    large, small = (shared(f"formats/misread/ollama-model-{each}.jsonl") for each in "ab")
    assert judged(large, small).reason == "Cannot judge: the models differ."
    one, other = (each.read_text("utf-8") for each in (large, small))
    (tmp_path / "a.jsonl").write_text(one + other)
    (tmp_path / "b.jsonl").write_text(other * 3 + one)
    verdict = judged(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    assert [case.change for case in verdict.cases if case.name.startswith("decode")] == [0, 0]


def test_other_gpus_are_named_first_and_compared_by_operator(capsys):
    main(["diff", *(str(shared(f"formats/kineto/traces/qwen-{gpu}.json.gz")) for gpu in ("h100", "mi300"))])
    out = capsys.readouterr().out
    assert out.startswith("The runs differ in GPU (NVIDIA H100 80GB HBM3 → AMD Instinct MI300X VF)")
    assert "Device time by op" in out


def paused(pause, length=1000, count=6):
    """A server's steps, with a pause after each."""
    events = steps_of([900] * count, length + pause, name="execute_context_0(0)_generation_8(8)")
    return [each | {"dur": length} if each["cat"] == "user_annotation" else each for each in events]


@pytest.mark.parametrize(
    ("length", "pause", "code"),
    [(1000, 500, 2), (1000, 140, 0), (1000, 10, 0), (920, 180, 0), (1200, 500, 1)],
)
def test_a_run_that_slows_between_its_steps_does_not_pass(tmp_path, length, pause, code):
    verdict = judged(
        write(tmp_path / "a.json", paused(100)), write(tmp_path / "b.json", paused(pause, length))
    )
    assert verdict.exit_code == code
    assert ("between steps grew from 100.00 µs to 500.00 µs" in verdict.reason) == (pause == 500)


def test_what_a_test_tool_does_between_inferences_is_not_judged():
    def inferences(pause):
        builder = spanfold.Builder("qnn")
        for number in range(5):
            builder.span("execute", number * (1000 + pause), 1000, role="step")
        return builder.build()

    assert spanfold.verdict(inferences(100), inferences(5000), fail_over="5%").exit_code == 0


def test_steps_from_a_marker_are_judged_on_the_device_too(tmp_path):
    def ahead(collective):
        return [
            event
            for step in range(8)
            for event in (
                span("user_annotation", "forward", 100 * step, 50),
                span("cuda_runtime", "cudaLaunchKernel", 100 * step + 1, 3, correlation=step + 1),
                span(
                    "kernel", "ncclKernel_AllReduce", 10 + collective * step, collective, correlation=step + 1
                ),
            )
        ]

    base, new = write(tmp_path / "a.json", ahead(200)), write(tmp_path / "b.json", ahead(300))
    for kind in ("auto", "elapsed"):
        [failed] = [each for each in judged(base, new, step_start="forward", gate=kind).cases if each.failed]
        assert (failed.base.median, failed.new.median) == (200_000, 300_000)
    assert judged(base, base, step_start="forward").exit_code == 0


def test_the_verdict_tells_of_one_step_that_blew_up(tmp_path):
    base = write(tmp_path / "a.json", steps_of([100] * 6))
    verdict = judged(base, write(tmp_path / "b.json", steps_of([100, 100, 900, 100, 100, 100])))
    assert verdict.exit_code == 0
    assert verdict.reason.endswith(
        "the longest device work per step, which grew from 100.00 µs to 900.00 µs."
    )
    assert "Not judged" not in judged(base, base).reason


def test_pauses_that_alternate_pass_whichever_comes_first(tmp_path):
    def alternating(first):
        return [
            each | {"ts": each["ts"] + 500 * ((each["ts"] // 1000 + first) // 2)}
            for each in paused(0, count=6)
        ]

    pair = [write(tmp_path / f"{first}.json", alternating(first)) for first in range(2)]
    assert [judged(*pair).exit_code, judged(*reversed(pair)).exit_code] == [0, 0]
