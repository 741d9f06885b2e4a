import json

import duckdb
import pytest

import spanfold
from spanfold.analysis.database import Database
from spanfold.analysis.summary import layers_by_op
from spanfold.edit.merge import merge
from tests.analysis.summary.traces import column, span, trace, training_step
from tests.support import FIXTURES, shared

FLAT = ("name", "category", "op", "shape", "group", "layer")


@pytest.mark.parametrize("by", FLAT)
def test_every_table_divides_up_the_same_time(tmp_path, by):
    rows = spanfold.summary(trace(tmp_path, training_step()), by).to_pylist()
    for basis, whole in (("device", 95_000), ("wall", 200_000)):
        assert sum(row["self"] or 0 for row in rows if row["basis"] == basis) == whole
        assert sum(row["share"] or 0 for row in rows if row["basis"] == basis) == pytest.approx(1)


@pytest.mark.parametrize("by", [None, *FLAT])
def test_a_trace_with_no_spans_gives_no_rows(tmp_path, by):
    profile = trace(tmp_path, [{"ph": "i", "name": "mark", "ts": 1, "pid": 1, "tid": 1}])
    assert len(spanfold.summary(profile, by)) == len(spanfold.device_summary(profile)) == 0


def test_device_time_is_charged_to_the_launching_operator(tmp_path):
    profile = trace(tmp_path, training_step())
    assert column(spanfold.summary(profile, "op"), "self", basis="device") == {
        "aten::addmm": 40_000,
        "aten::layer_norm": 10_000,
        "ncclKernel_AllReduce": 25_000,
        "Memcpy HtoD": 20_000,
    }
    shapes = column(spanfold.summary(profile, "shape"), "shape", basis="device")
    assert json.loads(shapes["aten::addmm"]) == [[2, 3]]
    assert column(spanfold.summary(profile, "op"), "calls", basis="wall")["aten::addmm"] == 1


def test_recursion_thousands_deep_counts_once(tmp_path):
    profile = trace(tmp_path, [span("cpu_op", "f", depth, 6000 - 2 * depth) for depth in range(3000)])
    (row,) = spanfold.summary(profile, "name").to_pylist()
    assert (row["calls"], row["total"], row["self"]) == (3000, 6_000_000, 6_000_000)
    assert spanfold.summary(profile)["depth"].to_pylist() == list(range(3000))
    assert len(spanfold.diff(profile, profile, "path")) == 3000


def test_a_real_trace_agrees_with_sql():
    profile = spanfold.read(shared("formats/kineto/traces/alexnet.json.gz"))
    query = """select name, count(*), sum(self_ns), quantile_disc(duration_ns, 0.5),
        quantile_disc(duration_ns, 0.99) from records where role in ('kernel', 'operator') group by name"""
    expected = duckdb.from_arrow(profile.table).query("records", query).fetchall()
    rows = spanfold.summary(profile, "name").select(["name", "calls", "self", "p50", "p99"]).to_pylist()
    assert len(expected) > 30
    assert set(expected) <= {tuple(row.values()) for row in rows}


@pytest.mark.parametrize("sample", ["lora_tp2", "fullft_tp1", "int8_lora_tp1"])
def test_kt_figures_are_those_that_kt_prints(sample):
    profile = spanfold.read(shared(f"formats/kt/samples/{sample}.json"))
    printed = shared(f"formats/kt/samples/{sample}.table.txt").read_text().splitlines()[2:]
    flat, tree = (
        {(row["lane"] or "wrapper", row["name"]): row for row in spanfold.summary(profile, by).to_pylist()}
        for by in ("name", None)
    )
    names = {row["id"]: row["name"] for row in spanfold.summary(profile).to_pylist()}
    for scope, stage, *figures, of_parent in map(str.split, printed):
        row, node = flat[scope, stage], tree[scope, stage]
        ours = (row["total"] / 1e6, row["mean"] / 1e6, (row["per_token"] or 0) / 1e3)
        mebibytes = f"{(row['bytes'] or 0) / 2**20:.2f}"
        assert [str(row["calls"]), *(f"{each:.3f}" for each in ours), mebibytes] == figures, stage
        # KT picks a parent by the name's prefix, which is not always the stage that it runs in.
        prefix = stage.rpartition(".")[0]
        if of_parent != "0.0%" and names.get(node["parent_id"]) in (prefix, f"{prefix}.total"):
            assert f"{node['parent_share']:.1%}" == of_parent, stage


def test_partitions_are_not_added_to_the_stage_that_waits_for_them():
    profile = spanfold.read(FIXTURES / "kt/lora.json")
    whole = sum(row["duration_ns"] for row in profile.table.to_pylist() if row["parent_id"] is None)
    assert sum(column(spanfold.summary(profile, "group"), "self", basis="wall", lane=None).values()) == whole


@pytest.mark.parametrize("token", [None, "_layer_"])
def test_qnn_ops_lose_their_layer_numbers(token):
    profile = spanfold.read(shared("formats/qnn/samples/layers_constructed.json"))
    table = spanfold.summary(profile, "op", layer_token=token)
    assert list(column(table, "self", unit="cycles").items())[:3] == [
        ("lm_head", 30_000),
        ("mlp_up", 27_000),
        ("q_proj", 12_000),
    ]
    assert column(table, "share", unit="cycles")["q_proj"] == 0.15
    assert column(table, "calls", unit="cycles")["q_proj"] == 2
    assert column(layers_by_op(Database(profile, token)), "self", layer=1)["q_proj"] == 8000


def test_a_token_gives_layers_to_launched_work(tmp_path):
    events = [*training_step(), span("python_function", "nn.Module: Block_7", 5, 60)]
    table = spanfold.summary(trace(tmp_path, events), "layer", layer_token="Block_")
    assert column(table, "self", basis="device") == {"layer 7": 40_000, "(no layer)": 55_000}


def test_the_tree_has_each_basis_apart_and_annotations_aside(tmp_path):
    tree = spanfold.summary(trace(tmp_path, training_step()))
    assert column(tree, "share", basis="device")["sgemm"] == 40 / 95
    assert column(tree, "share", relation="overlap") == {"forward": None}
    wall = [(r["depth"], r["name"], r["total"], r["self"]) for r in tree.to_pylist() if r["basis"] == "wall"]
    assert wall == [
        (0, "ProfilerStep#*", 200_000, 130_000),
        (1, "aten::linear", 50_000, 20_000),
        (2, "aten::addmm", 30_000, 25_000),
        (3, "cudaLaunchKernel", 5000, 5000),
        (1, "aten::layer_norm", 20_000, 15_000),
        (2, "cudaLaunchKernel", 5000, 5000),
    ]


def test_a_straggler_stands_out_among_ranks_whose_ids_collide(tmp_path):
    ranks = [training_step(40), training_step(65), training_step(42)[::-1]]
    merged = merge([trace(tmp_path, events, rank) for rank, events in enumerate(ranks)])
    for by, name in ((None, "sgemm"), ("op", "aten::addmm")):
        row = next(row for row in spanfold.summary(merged, by).to_pylist() if row["name"] == name)
        spread = [row[each] for each in ("total", "rank_min", "rank_median", "rank_max", "slowest_rank")]
        assert spread == [147_000, 40_000, 42_000, 65_000, 1]
    assert spanfold.device_summary(merged)["compute_ns"].to_pylist() == [50_000, 75_000, 52_000]


def test_producers_are_not_added(tmp_path):
    merged = merge([trace(tmp_path, training_step()), spanfold.read(FIXTURES / "kt/lora.json")])
    assert column(spanfold.summary(merged), "share", producer="kineto", depth=0)["ProfilerStep#*"] == 1


def test_a_layer_token_merges_the_layers_of_the_tree():
    builder = spanfold.Builder("mine")
    for layer in (3, 12):
        builder.span(f"Block_{layer}", layer * 100, 40, role="module")
    [row] = spanfold.summary(builder.build(), layer_token="Block_").to_pylist()
    assert (row["name"], row["total"], row["calls"]) == ("Block_*", 80, 2)


def test_each_partitions_repack_in_kts_table_stays_in_its_lane():
    path = shared("formats/kt/samples/lora_tp2.table.txt")
    printed = [line.split() for line in path.read_text().splitlines() if "weights.backward_repack " in line]
    rows = spanfold.summary(spanfold.read(path), "name").to_pylist()
    found = {
        row["lane"] or "wrapper": row["calls"] for row in rows if row["name"] == "weights.backward_repack"
    }
    assert found == {words[0]: int(words[2]) for words in printed}
