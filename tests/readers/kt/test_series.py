import json
import re
import shutil

import pytest

from spanfold.cli.main import main
from spanfold.errors import SpanfoldError
from spanfold.readers.input import Options
from spanfold.readers.kt import read_stats
from tests.readers.kt.support import LORA, Rows, args, read, sample, stats

FORWARD = "tp.forward.total"


def forward(ns, calls=1, layer=0):
    return stats({f"wrapper.{FORWARD}": (ns, calls)}, layer, **{"wrapper.tokens": 10.0 * calls})


def series(snapshots, **options):
    return Rows(read_stats(snapshots, Options(**options)))


@pytest.mark.parametrize(("cumulative", "warnings"), [(None, {"cumulative-counters"}), (True, set())])
def test_cumulative_snapshots_become_differences(cumulative, warnings):
    rows = read(sample("steps_cumulative.jsonl"), cumulative=cumulative)
    assert rows.by_step("duration_ns", FORWARD) == [12908673, 9022417, 9120834]
    assert rows.by_step("calls", FORWARD) == [2, 2, 2]
    assert rows.by_step("calls", "weights.base_reload") == [2, 0, 0]
    for layer in rows.where(role="layer", step=2):
        assert (args(layer)["layer_idx"], args(layer)["wrapper.enabled"]) == (layer["layer"], 1)
    assert set(rows.warnings) == warnings


def test_a_cumulative_series_is_read_as_given_on_request():
    rows = read(sample("steps_cumulative.jsonl"), cumulative=False)
    assert rows.by_step("duration_ns", FORWARD) == [12908673, 21931090, 31051924]
    assert rows.by_step("calls", FORWARD) == [2, 4, 6]
    assert rows.by_step("calls", "weights.base_reload") == [2, 2, 2]
    assert not rows.warnings


def test_growth_alone_is_no_proof(tmp_path, capsys):
    growing = [forward(100, 1), forward(250, 2), forward(420, 3)]
    (tmp_path / "steps.jsonl").write_text("\n".join(map(json.dumps, growing)))
    (tmp_path / "train.log").write_text("\n".join(f"INFO {each}" for each in growing))
    for name in ("steps.jsonl", "train.log"):
        (tmp_path / name[:5]).mkdir()
        (tmp_path / name).rename(tmp_path / name[:5] / name)
        shutil.copy(LORA, tmp_path / name[:5])
        assert main(["info", str(tmp_path / name[:5])]) == 2
        assert re.search(f"{name}: line 2: .* --cumulative .* --no-cumulative", capsys.readouterr().err)
        assert main(["info", str(tmp_path / name[:5]), "--no-cumulative"]) == 0
    two = series(growing[:2])
    assert (two.column("duration_ns", FORWARD), set(two.warnings)) == ([100, 250], {"kt-looks-cumulative"})


@pytest.mark.parametrize(
    "steps",
    [[(100, 1), (200, 1), (400, 1)], [(100, 1), (250, 2), (420, 3), (90, 1)], [(5000, 1)] * 3],
    ids=["larger batches", "a later fall", "no change"],
)
def test_counters_that_show_a_reset_are_read_as_given(steps):
    rows = series([forward(*step) for step in steps])
    assert (rows.column("duration_ns", FORWARD), rows.warnings) == ([ns for ns, _ in steps], {})


@pytest.mark.parametrize(("cumulative", "warnings"), [(None, set()), (False, set()), (True, {"kt-reset"})])
def test_snapshots_taken_with_reset(cumulative, warnings):
    rows = read(sample("steps_reset.jsonl"), cumulative=cumulative)
    assert rows.by_step("duration_ns", FORWARD) == [13996926, 9744674, 8536492]
    assert rows.by_step("calls", FORWARD) == [2, 2, 2]
    assert rows.by_step("calls", "weights.base_reload") == [2, 0, 0]
    assert set(rows.warnings) == warnings


def test_differences_start_again_after_a_reset():
    rows = series([forward(100), forward(250, 2), forward(90), forward(200, 2)], cumulative=True)
    assert rows.column("duration_ns", FORWARD) == [100, 150, 90, 110]
    assert rows.column("tokens", FORWARD) == [10] * 4
    assert rows.warnings["kt-reset"].place == "snapshot 2"


def test_an_idle_step_keeps_its_number():
    rows = series([forward(100), forward(100), forward(130, 2)], cumulative=True)
    assert rows.column("step", FORWARD) == [0, 2]


def test_keys_beside_the_layers_describe_the_step():
    step = series({"step": 40, "loss": 0.5, **forward(100)}).one(role="step")
    assert (step["name"], step["step"], args(step)) == ("step 40", 40, {"step": 40, "loss": 0.5})


def test_dicts_of_single_layers_fill_a_step_until_a_layer_repeats():
    rows = series([forward(ns, layer=layer)["layers"][layer] for ns, layer in [(9, 3), (8, 5), (7, 3)]])
    assert [(row["step"], row["layer"]) for row in rows.where(FORWARD)] == [(0, 3), (0, 5), (1, 3)]


def test_a_dict_in_memory_equals_its_file_and_is_identified_by_content():
    rows = series(json.loads(LORA.read_text()))
    assert rows.content() == read(LORA).content()
    ids = [series(forward(ns)).all[0]["source_id"] for ns in (1, 1, 2)]
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize("name", ["disabled.json", "disabled.table.txt"])
def test_a_disabled_profiler_names_the_variable(name):
    with pytest.raises(SpanfoldError, match="set KT_SFT_PROFILE=1"):
        read(sample(name))


def test_empty_snapshots_of_other_ranks_are_counted():
    rows = series([{"enabled": False, "layers": {}}, forward(5)])
    assert (rows.column("step", FORWARD), set(rows.warnings)) == ([0], {"kt-disabled"})


def test_averaged_counters_are_rounded_with_a_warning():
    rows = series(forward(10.6))
    assert (rows.time(FORWARD), set(rows.warnings)) == (11, {"kt-fraction"})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "no snapshot"),
        ({"loss": 1}, "dict under 'layers'"),
        (["text"], "dict under 'layers'"),
        ({"enabled": False, "layers": {}}, "rank 0"),
        ({"enabled": True, "layers": {0: [1]}}, "not a dict of counters"),
        ({"enabled": True, "layers": {"first": {}}}, "layer number is 'first'"),
        ({"enabled": True, "layers": {1: {}, "1": {}}}, "appears twice"),
        (forward(0, 0), "every KT counter is zero"),
        *[(forward(ns), "total_ns' of layer 0 is") for ns in (-1, 1e30, "nan", "inf")],
    ],
)
def test_bad_stats_are_refused(given, cause):
    with pytest.raises(SpanfoldError, match=cause):
        series(given)
