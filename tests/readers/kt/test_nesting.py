import json
from collections import Counter

import pytest

from spanfold.readers.input import Options
from spanfold.readers.kt import read_stats
from tests.readers.kt.support import LORA, Rows, args, read, sample, stats

GRAD = "backward.base_weight_grad"
REPACK = "weights.backward_repack"
BACKWARD = {
    "wrapper.tp.backward.total": 1000,
    "wrapper.tp.backward.numa_compute": 900,
    "tp.0.backward.total": 800,
}


@pytest.fixture(params=["lora_tp2", "fullft_tp1", "int8_lora_tp1", None])
def dump(request):
    return sample(f"{request.param}.json") if request.param else LORA


def built(timers, **others):
    return Rows(read_stats(stats(timers, **others), Options()))


def test_every_counter_is_kept_and_none_invented(dump):
    layers = json.loads(dump.read_text())["layers"]
    given = {(int(n), key): value for n, layer in layers.items() for key, value in layer.items() if value}
    rows = read(dump)
    kept = {
        (row["layer"], key): value for row in rows.where(role="layer") for key, value in args(row).items()
    }
    for row in rows.where(role="stage"):
        for field, column in [("total_ns", "duration_ns"), ("calls", "calls"), ("bytes", "bytes")]:
            kept[row["layer"], f"{row['category']}.{row['name']}.{field}"] = row[column]
    assert {key: value for key, value in kept.items() if value} == given
    assert not rows.warnings
    assert {(row["kind"], row["start_ns"]) for row in rows.all} == {("total", None)}


def test_self_times_add_up_to_the_callers_time(dump):
    layers = json.loads(dump.read_text())["layers"].values()
    outermost = ["weights.base_reload", "tp.forward.total", f"{REPACK}_wait", "tp.backward.total"]
    expected = sum(layer[f"wrapper.{stage}.total_ns"] for layer in layers for stage in outermost)
    rows = read(dump)
    reached, total = {None}, 0
    for row in rows.all:
        forks = any(child["relation"] == "parallel" for child in rows.children(row))
        assert row["self_ns"] is None if forks else row["self_ns"] >= 0
        if row["relation"] == "part" and row["parent_id"] in reached:
            reached.add(row["id"])
            total += row["duration_ns"] if forks else row["self_ns"]
    assert total == rows.one(role="step")["duration_ns"] == expected


def test_columns_reproduce_the_printed_table(dump):
    rows = read(dump)
    sums = {}
    for row in rows.where(role="stage"):
        if row["duration_ns"]:
            figures = {column: row[column] or 0 for column in ("duration_ns", "calls", "tokens", "bytes")}
            sums.setdefault((row["category"], row["name"]), Counter()).update(figures)
    printed = [line.split() for line in dump.with_suffix(".table.txt").read_text().splitlines()[2:]]
    assert len(printed) == len(sums)
    for scope, stage, *figures, share in printed:
        ns, calls, tokens, size = sums[scope, stage].values()
        times = [f"{value:.3f}" for value in (ns / 1e6, ns / calls / 1e6, ns / tokens / 1e3)]
        assert figures == [str(calls), *times, f"{size / 2**20:.2f}"]
        if share != "0.0%":
            parent = rows.parent(rows.where(stage, category=scope)[0])
            assert share == f"{100 * ns / sums[scope, parent['name']]['duration_ns']:.1f}%"


@pytest.mark.parametrize("name", ["lora_tp2.json", "lora_tp2.repr.txt"])
def test_two_partitions(name):
    rows = read(sample(name))
    assert rows.column("layer", role="layer") == [1, 2, 3, 10]
    assert sum(ns > 0 for ns in rows.column("duration_ns", role="stage")) == 322
    assert (rows.time("tp.forward.total"), rows.time("tp.backward.total")) == (731260978, 416468749)
    assert rows.time("tp.forward.numa_compute") == 355817526
    assert [rows.time("forward.total", thread=scope) for scope in ("tp.0", "tp.1")] == [56083677, 89480898]
    assert rows.column("tokens", "tp.forward.total") == [352] * 4
    assert rows.column("tokens", "forward.total", category="tp.0") == [704] * 4

    forward = rows.one("forward.total", layer=2, category="tp.0")
    parts = rows.time(parent_id=forward["id"], relation="part")
    assert (forward["duration_ns"], parts, forward["self_ns"]) == (13216871, 13198266, 18605)
    assert (forward["relation"], rows.parent(forward)["name"]) == ("parallel", "tp.forward.numa_compute")
    second_split = rows.column("name", parent_id=forward["id"], relation="alternative")
    assert second_split == ["forward.initial_total", "forward.recompute_total"]


def test_repack_is_inline_or_in_the_background():
    rows = read(sample("lora_tp2.json"))
    repacks = rows.where(REPACK, category="tp.0")
    places = [(row["calls"], row["relation"], rows.parent(row)["name"]) for row in repacks]
    assert places == [(4, "parallel", REPACK)] * 3 + [(4, "part", "backward.setup")]
    assert rows.column("layer", REPACK, category="wrapper", relation="overlap") == [1, 2, 3]
    assert [row["name"] for row in rows.children(rows.one("layer 1"))] == [
        *("weights.base_reload", "tp.forward.total", REPACK, f"{REPACK}_wait", "tp.backward.total")
    ]


def test_counters_without_time_stay_inside_buffer_clear():
    rows = read(sample("lora_tp2.json"))
    inside = rows.children(rows.one("tp.backward.buffer_clear", layer=1))
    figures = [(row["name"].rpartition(".")[2], row["calls"], row["bytes"]) for row in inside]
    assert figures == [("overwrite", 2, None), ("accumulate", 2, None), ("lazy_clear", 0, 1179648)]


def test_full_fine_tuning():
    rows = read(sample("fullft_tp1.json"))
    assert rows.time(GRAD) == 114726304
    steps = [f"{GRAD}.{step}" for step in ("offsets", "panel_pack", "matmat")]
    assert [row["name"] for row in rows.children(rows.one(GRAD, layer=0))] == steps
    assert [rows.time(step) for step in steps] == [3666, 18224681, 96484655]
    workers = [worker for matmat in rows.where(steps[2]) for worker in rows.children(matmat)]
    assert sum(row["duration_ns"] for row in workers) == 106498355
    assert {(row["basis"], row["relation"]) for row in workers} == {("cpu", "alternative")}
    assert len(set(rows.column("name", basis="cpu"))) == 7
    assert sum(rows.column("self_ns", steps[2])) == 96484655
    assert sum(rows.column("calls", f"{GRAD}.worker_cpu.store")) == 32768
    assert sum(rows.column("bytes", "forward.cache_input")) == 720896
    assert rows.one("weights.base_reload", layer=0)["calls"] == 3


def test_quantised_weights():
    rows = read(sample("int8_lora_tp1.json"))
    load = rows.one("weights.base_reload")
    assert (load["layer"], load["duration_ns"], load["self_ns"]) == (4, 5705139, 1391)
    assert [row["duration_ns"] for row in rows.children(load)] == [2070679, 1007152, 2624775, 1142]
    assert rows.one("forward.total")["tokens"] == 48
    assert args(rows.one(role="layer"))["tp.0.routed_rows"] == 96


def test_store_is_wall_time_when_experts_are_taken_in_turn():
    steps = {f"tp.0.{GRAD}.{step}": 100 for step in ("worker_cpu.store", "down", "gate_up", "zero")}
    rows = built({**BACKWARD, f"tp.0.{GRAD}": 450, **steps})
    inside = rows.children(rows.one(GRAD))
    assert [row["name"].rpartition(".")[2] for row in inside] == ["zero", "gate_up", "down", "store"]
    assert (inside[-1]["basis"], rows.one(GRAD)["self_ns"], rows.warnings) == ("wall", 50, {})


def test_repacks_of_both_kinds_are_not_split():
    rows = built(
        {**BACKWARD, "tp.0.backward.setup": 300, f"wrapper.{REPACK}": (90, 1), f"tp.0.{REPACK}": (280, 4)}
    )
    repack = rows.one(REPACK, category="tp.0")
    assert (repack["relation"], rows.parent(repack)["role"]) == ("overlap", "layer")
    assert args(repack) == {"inline_calls": 3}
    assert rows.one(role="layer")["duration_ns"] == 1000


def test_unknown_stages_and_keys_are_kept():
    rows = built({**BACKWARD, "tp.0.backward.novel": 30, "wrapper.prefetch": 70}, **{"wrapper.threads": 8.0})
    assert rows.parent(rows.one("backward.novel"))["self_ns"] == 770
    assert rows.one("prefetch")["relation"] == "overlap"
    assert args(rows.one(role="layer"))["wrapper.threads"] == 8
    assert rows.warnings["kt-unknown-stage"].count == 2


def test_a_stage_without_its_parent_moves_up_and_stays_parallel():
    rows = built({"wrapper.tp.forward.total": 100, "tp.0.forward.route": 80, "tp.1.forward.route": 90})
    assert [row["relation"] for row in rows.children(rows.one("tp.forward.total"))] == ["parallel"] * 2
    assert set(rows.warnings) == {"kt-missing-parent"}


def test_parts_beyond_their_parent_are_not_clamped():
    rows = built({"wrapper.tp.forward.total": 100, "wrapper.tp.forward.merge": 101})
    assert rows.one("tp.forward.total")["self_ns"] is None
    assert set(rows.warnings) == {"parts-exceed-parent"}


def test_partitions_sort_as_numbers_and_those_beyond_tp_count_have_no_tokens():
    timers = {**BACKWARD, "tp.10.backward.total": 5, "tp.2.backward.total": 5}
    rows = built(timers, **{"tp.0.tokens": 7.0, "tp.2.tokens": 7.0})
    assert rows.column("thread", "backward.total") == ["tp.0", "tp.2", "tp.10"]
    assert rows.column("tokens", "backward.total") == [7, None, None]
