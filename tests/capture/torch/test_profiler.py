import collections

import pytest

import spanfold
from spanfold.capture.torch import Recorder, collect, trace_handler
from spanfold.capture.torch.private import Results
from tests.support import perfetto_sql


def test_a_recording_opens_in_perfetto_with_its_paths(model, train, tmp_path):
    with Recorder(model) as recorder:
        train()
    recorder.profile().write(tmp_path / "out.pftrace")
    query = "select string_value as path from args where key like '%Module%path' and string_value like '%.up'"
    (rows,) = perfetto_sql(tmp_path / "out.pftrace", query)
    assert sorted(row["path"] for row in rows) == ["layers.0.mlp.up", "layers.1.mlp.up"]


@pytest.mark.filterwarnings("ignore:.*only to an export")
def test_a_recording_can_be_taken_twice(model, train):
    with Recorder(model) as recorder:
        train()
    first, second = (spanfold.summary(recorder.profile(), by="module") for _ in range(2))
    assert first.equals(second)


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("through_export", [False, True])
def test_steps_are_recorded_with_no_schedule(model, train, monkeypatch, steps, through_export):
    if through_export:
        monkeypatch.setattr(Results, "complete", False)
    with Recorder(model) as recorder:
        for _ in range(steps):
            train()
            recorder.step()
        train()
    rows = recorder.profile().table.to_pylist()
    assert [row["step"] for row in rows if row["role"] == "step"] == [*range(steps)]
    assert [row["step"] for row in rows if row["name"] == "aten::embedding"] == [*range(steps), None]


def test_a_servers_annotations_are_the_steps_if_step_is_never_called(torch):
    with Recorder() as recorder, torch.profiler.record_function("step[DECODE bs=1]"):
        torch.ones(1)
    if not Results(recorder.profiler).complete:
        pytest.skip("needs torch 2.13")
    rows = recorder.profile().table.to_pylist()
    assert [row["name"] for row in rows if row["role"] == "step"] == ["step[DECODE bs=1]"]


def test_steps_that_torch_ignored_are_reported(torch):
    with torch.profiler.profile() as profiler:
        torch.ones(1)
        profiler.step()
    with pytest.warns(spanfold.SpanfoldWarning, match="without a schedule"):
        spanfold.read(profiler)


def run_cycles(torch, train, handler):
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=2)
    with Recorder(schedule=schedule, on_trace_ready=handler) as recorder:
        for _ in range(4):
            train()
            recorder.step()


def test_the_handler_stores_each_cycle_and_replaces_nothing(torch, model, train, tmp_path):
    (tmp_path / "rank0-cycle0.parquet").write_text("earlier")
    run_cycles(torch, train, trace_handler(tmp_path, model))
    assert (tmp_path / "rank0-cycle0.parquet").read_text() == "earlier"
    trees = [spanfold.model_tree(spanfold.read(tmp_path / f"rank0-cycle{n}.parquet")) for n in (1, 2)]
    assert [(tree["step"][0].as_py(), tree["path"][1].as_py()) for tree in trees] == [
        (1, "embedding"),
        (3, "embedding"),
    ]


def test_the_handler_names_files_by_rank(torch, train, tmp_path, monkeypatch):
    pretended = {
        "is_initialized": True,
        "get_rank": 3,
        "get_world_size": 4,
        "get_backend": "gloo",
        "get_pg_count": 1,
    }
    for name, value in pretended.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    run_cycles(torch, train, trace_handler(tmp_path / "new", suffix=".arrow"))
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == [
        "rank3-cycle0.arrow",
        "rank3-cycle1.arrow",
    ]
    assert set(spanfold.read(tmp_path / "new/rank3-cycle0.arrow").table["rank"].to_pylist()) == {3}


def test_mistakes_are_refused_before_the_run(tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match="no output format"):
        trace_handler(tmp_path, suffix=".txt")
    with pytest.raises(spanfold.SpanfoldError, match=r"torch\.nn\.Module"):
        Recorder("model")


@pytest.mark.filterwarnings("ignore:.*only to an export")
def test_distilgpt2_agrees_with_key_averages(torch):
    transformers = pytest.importorskip("transformers")
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    except OSError as error:
        pytest.skip(f"needs distilbert/distilgpt2: {error}")
    tokens = torch.arange(8)[None]
    with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
        model(tokens, labels=tokens).loss.backward()
    profile = collect(profiler, model)

    # torch folds an operator into its parent where it is the only child and has the same name.
    operators = {row["id"]: row for row in profile.table.to_pylist() if row["role"] == "operator"}
    children = collections.Counter(row["parent_id"] for row in operators.values())
    calls, time = collections.Counter(), collections.Counter()
    for row in operators.values():
        parent = operators.get(row["parent_id"])
        if not (parent and parent["name"] == row["name"] and children[parent["id"]] == 1):
            calls[row["name"]] += 1
            time[row["name"]] += row["duration_ns"]
    averages = [
        each for each in profiler.key_averages() if each.key in calls or each.key.startswith("aten::")
    ]
    assert calls == {each.key: each.count for each in averages}
    assert time == {each.key: round(each.cpu_time_total * 1000) for each in averages}

    rows = {row["path"]: row for row in spanfold.summary(profile, by="module").to_pylist()}
    widening = rows["transformer.h.*.mlp.c_fc"]
    assert (widening["name"], widening["calls"]) == (
        "Conv1D(weight=float32[768, 3072], bias=float32[3072])",
        6,
    )
    engine = sum(each.cpu_time_total for each in averages if each.key.startswith("autograd::engine"))
    assert sum(row["backward_cpu_ns"] for row in rows.values() if row["depth"] == 0) == round(engine * 1000)
