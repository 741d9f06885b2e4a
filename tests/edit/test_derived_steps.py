from statistics import mean

import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.edit.scope import scoped
from tests.analysis.summary.traces import span, steps_of, trace, write
from tests.support import shared
from tests.traces import read_quietly


def steps(profile, *columns):
    return [
        tuple(row[each] for each in columns) for row in profile.table.to_pylist() if row["role"] == "step"
    ]


def counted(profile):
    return {row["id"]: row["counted_ns"] for row in profile.table.to_pylist() if row["counted_ns"]}


@pytest.mark.parametrize(
    ("run", "count", "means"), [("before", 16, [17.87, 17.62]), ("after", 14, [19.95, 20.02])]
)
def test_steps_between_the_markers_of_a_real_recording(run, count, means):
    profile = read_quietly(shared(f"formats/nsys/samples/two-ranks-nccl-{run}.sqlite.gz"))
    found = steps(scoped(profile, step_start="FSDP::pre_forward*"), "rank", "duration_ns")
    by_rank = [[length / 1e6 for rank, length in found if rank == each] for each in (0, 1)]
    assert list(map(len, by_rank)) == [count, count]
    assert [round(mean(each), 2) for each in by_rank] == means


@pytest.mark.parametrize("marker", ["aten::mm", "sgemm"])
def test_work_goes_with_its_launch_and_no_time_is_added(tmp_path, marker):
    plain = trace(tmp_path, steps_of([1500, 20, 30], name="old {}"))
    profile = scoped(plain, step_start=marker)
    assert steps(profile, "step", "duration_ns") == [(0, 1_000_000), (1, 1_000_000)]
    assert all("derived" in args for [args] in steps(profile, "args"))
    assert [row["step"] for row in profile.table.to_pylist() if row["role"] == "kernel"] == [0, 1, None]
    assert counted(profile) == counted(plain)
    assert steps(spanfold.cut(profile, steps=1), "step") == [(1,)]
    assert spanfold.summary(plain, "step", step_start=marker)["step"].drop_null().to_pylist() == [0, 1]


@pytest.mark.parametrize("suffix", ["parquet", "spanfold", "json", "pftrace"])
def test_derived_steps_are_stored(tmp_path, suffix):
    source, out = write(tmp_path / "in.json", steps_of([10, 20, 30])), tmp_path / f"out.{suffix}"
    assert main(["convert", str(source), "--step-start", "aten::mm", "-o", str(out)]) == 0
    stored = spanfold.read(out)
    assert steps(stored, "step", "duration_ns") == [(0, 1_000_000), (1, 1_000_000)]
    assert sum(counted(stored).values()) == sum(counted(spanfold.read(source)).values())


def test_new_steps_do_not_inherit_the_backlog_of_a_cut(tmp_path):
    """Step 1 waits for the first kernel. Once the three steps are marked anew, step 1 is the second."""
    profile = spanfold.cut(trace(tmp_path, steps_of([1000, 20, 30, 40])), steps=[1, 2, 3])
    device = spanfold.device_summary(scoped(profile, step_span="ProfilerStep*"))
    assert device["window_ns"].to_pylist() == [3_000_000]


def test_one_marker_makes_no_step(tmp_path):
    profile = trace(tmp_path, steps_of([10]))
    with pytest.raises(spanfold.SpanfoldError, match="does not start twice"):
        spanfold.summary(profile, "step", step_start="aten::mm")
    with pytest.raises(spanfold.SpanfoldError, match="only one"):
        spanfold.summary(profile, "step", step_start="a", step_span="b")


@pytest.mark.parametrize(("shapes", "stacks"), [(True, True), (True, False), (False, True), (False, False)])
def test_a_real_trace_of_generate(shapes, stacks):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"vocab_size": 50, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_hidden_layers=1))
    prompt = torch.full((2, 7), 5)
    with torch.profiler.profile(record_shapes=shapes, with_stack=stacks) as profiler:
        model(prompt).logits[:, -1].argmax(-1)  # no part of a generation
        for sample in (False, True):
            model.generate(prompt, max_new_tokens=3, min_new_tokens=3, do_sample=sample, pad_token_id=0)
    plain = read_quietly(profiler)
    profile = scoped(plain)
    tokens = (14, 2, 2) if shapes else (None,) * 3
    expected = list(zip(("prefill", "decode", "decode"), tokens, strict=True)) * 2
    assert steps(profile, "name", "tokens") == (expected if shapes or stacks else [])
    lookups = [row["step"] for row in profile.table.to_pylist() if row["name"] == "aten::embedding"]
    assert lookups == ([None, *range(6)] if shapes or stacks else [None] * 7)
    assert counted(profile) == counted(plain)


def test_passes_that_choose_no_next_token_are_no_steps(tmp_path):
    events = [
        span("cpu_op", name, 100 * place + at, 5, **{"Input Dims": dims})
        for place in range(3)
        for name, at, dims in (
            ("aten::embedding", 0, [[50, 8], [2, 7]]),
            ("aten::log_softmax", 9, [[14, 50]]),
        )
    ]
    assert not steps(scoped(trace(tmp_path, events)), "name")
