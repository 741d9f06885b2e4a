import json

import pytest

import spanfold
from spanfold.cli.main import main
from tests.analysis.summary.traces import span, steps_of, write
from tests.support import SHARED, shared

GATE = "formats/gate"
EXPECTED = SHARED / GATE / "expected.json"
CASES = json.loads(EXPECTED.read_text(encoding="utf-8")) if EXPECTED.exists() else []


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
    assert "the typical kernel ran 25% less often" in capsys.readouterr().out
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
