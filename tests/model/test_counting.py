"""`counted_ns`, `counted_cycles` and `lane`, against the specification read a row at a time."""

import random
import warnings
from collections import Counter, defaultdict

import pyarrow.compute as pc
import pytest
from msgspec.structs import replace

import spanfold
from spanfold.edit.scope import scoped
from spanfold.model.columns import COUNTED, compact_batch
from spanfold.model.counting import Counting
from spanfold.model.header import Header, Source
from spanfold.model.profile import derive, scan
from spanfold.model.spool import Spool
from spanfold.model.tree import Node, TreeBuilder
from tests.support import FIXTURES, shared
from tests.traces import read_quietly

MEASURES = (("duration_ns", "self_ns"), ("cycles", "self_cycles"))
PRODUCERS = (
    *("kt/lora.json", "kt/lora.table.txt", "qnn/optrace.json", "qnn/viewer.txt", "layerwise/vllm.json"),
    *(
        "ggml/server.log",
        "ggml/graph_print.log",
        "ggml/hexagon.log",
        "ggml/cl_trace.json",
        "ggml/whisper.log",
    ),
    *("gpu/train/rank0.json.gz", "gpu/nsys.sqlite.gz", "gpu/rocprof.json.gz", "gpu/jax.xplane.pb.gz"),
    *("gpu/torch.pftrace.gz", "executorch/run.etdp", "litert/benchmark.log", "trtexec/profile.log"),
    "estimate/predicted.csv",
)


def specified(profile):
    """Each span's and total's two counts, and whether it is in a lane. It knows nothing of parked stacks."""
    rows = {(row["source_id"], row["id"]): row for row in profile.table.to_pylist()}
    timed = [row for row in rows.values() if row["kind"] in ("span", "total")]

    def above(row):
        while row := rows.get((row["source_id"], row["parent_id"])):
            if (row["kind"], row["relation"]) != ("span", "overlap"):
                yield row

    def restates(row):
        first_cpu = row["basis"] == "cpu" and next(above(row), row)["basis"] != "cpu"
        return row["relation"] in ("alternative", "overlap") and not first_cpu

    parts = defaultdict(int)
    for row in timed:
        for length, _ in MEASURES:
            if row[length] and row["relation"] in ("part", None):
                parts[id(next((each for each in above(row) if each[length] is not None), None)), length] += (
                    row[length]
                )

    def own(row, length, stored):
        if row[stored] is not None or row[length] is None:
            return row[stored]
        return rest if (rest := row[length] - parts[id(row), length]) >= 0 else None

    for row in timed:
        chain = [row, *above(row)]
        in_lane = any(each["relation"] == "parallel" for each in chain)
        counts = not in_lane and not any(map(restates, chain))
        yield row, [own(row, *names) if counts else None for names in MEASURES], in_lane


def check(profile):
    sums = Counter()
    for row, counts, in_lane in specified(profile):
        assert [row["counted_ns"], row["counted_cycles"]] == counts, row
        assert row["lane"] or not in_lane
        sums[row["basis"]] += counts[0] or 0
    by_basis = profile.table.group_by("basis").aggregate([("counted_ns", "sum")]).to_pylist()
    assert {row["basis"]: row["counted_ns_sum"] for row in by_basis if row["counted_ns_sum"]} == +sums


@pytest.mark.parametrize("name", PRODUCERS)
def test_every_producer_whole_and_cut_and_stored(name, tmp_path):
    check(whole := read_quietly(FIXTURES / name))
    whole.write(tmp_path / "a.parquet")
    stored = read_quietly(tmp_path / "a.parquet")
    assert stored == whole
    if lengths := sorted(whole.table["duration_ns"].drop_null().to_pylist()):
        with warnings.catch_warnings(action="ignore"):
            check(spanfold.cut(stored, min_duration_ns=lengths[len(lengths) // 2]))


def test_a_merge_counts_what_its_inputs_do():
    profiles = [read_quietly(FIXTURES / name) for name in PRODUCERS[:7]]
    with warnings.catch_warnings(action="ignore"):
        merged = spanfold.merge(iter(profiles))
    check(merged)
    for column in ("counted_ns", "counted_cycles"):
        assert pc.sum(merged.table[column]).as_py() == sum(
            pc.sum(p.table[column]).as_py() or 0 for p in profiles
        )


@pytest.mark.parametrize("seed", range(20))
def test_random_forests_across_batches(seed):
    choose, rows = random.Random(seed).choice, []
    for number in range(60):
        length = choose([None, 5, 40, 1000])
        rows.append(
            {
                "source_id": "ab"[number // 30],
                "id": 100 - number,
                "parent_id": choose([None, *(row["id"] for row in rows[number // 30 * 30 :])]),
                "kind": choose(["span", "total"]),
                "relation": choose([None, "part", "part", "part", "parallel", "alternative", "overlap"]),
                "basis": choose(["wall", "wall", "cpu"]),
                "duration_ns": length,
                "self_ns": length and choose([None, 3]),
            }
        )
    parts = (rows[first : first + 7] for first in range(0, 60, 7))
    batches = (
        compact_batch({name: [row[name] for row in part] for name in rows[0]}, len(part)) for part in parts
    )
    check(Spool(batches).profile(Header((Source("a"), Source("b")))))


@pytest.mark.parametrize(
    ("name", "column", "total"),
    [
        ("qnn/samples/qhas_nafblock_v0.1.json.gz", "counted_cycles", 9_423_131),
        ("kt/samples/lora_tp2.json", "counted_ns", pytest.approx(1.363e9, abs=5e5)),
    ],
    ids=["qnn", "kt"],
)
def test_real_profiles_add_up_to_their_own_totals(name, column, total):
    assert pc.sum(read_quietly(shared(f"formats/{name}")).table[column]).as_py() == total


def test_lanes_have_the_producers_names():
    lanes = read_quietly(FIXTURES / "kt/lora.json").table["lane"]
    assert lanes.drop_null().unique().to_pylist() == ["tp.0"]


def parked(profile):
    frames = profile.table.filter(pc.field("role").isin(["function", "module"]))
    return frames.filter(pc.field("counted_ns").is_null())["name"].to_pylist()


def threads(*spans):
    builder = spanfold.Builder("engine")
    for thread, name, start, length in spans:
        builder.span(name, start, length, thread=thread, role="operator" if "::" in name else "function")
    return builder.build()


WORKER = ("worker", "loop", 0, 1000), ("worker", "aten::mm", 100, 500)
WAITER = ("other", "run", 0, 1000), ("other", "recv", 5, 995)


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        pytest.param((*WORKER, *WAITER), ["run", "recv"], id="beside an operator"),
        pytest.param((WORKER[0], ("worker", "f", 0, 500), *WAITER), ["run", "recv"], id="beside frames"),
        pytest.param(WAITER, [], id="alone"),
        pytest.param((WORKER[0], *WAITER), [], id="no thread works"),
        pytest.param((*WORKER, ("other", "recv", 20, 980)), [], id="too short"),
        pytest.param((*WORKER, *WAITER, ("other", "f", 50, 20)), [], id="it changes"),
        pytest.param((*WORKER, *WAITER, ("other", "aten::add", 50, 1)), [], id="an operator under it"),
        pytest.param((*WORKER, *WAITER, ("other", "aten::add", 1, 1)), ["recv"], id="an operator before it"),
    ],
)
def test_which_stacks_are_parked(spans, expected):
    assert parked(threads(*spans)) == expected


def test_no_cut_or_marking_changes_what_is_parked(tmp_path):
    whole = threads(*WORKER, *WAITER, ("third", "main", 0, 1000), ("third", "aten::add", 0, 400))
    for options in ({"tracks": "other"}, {"min_duration_ns": 450}, {"window_ns": (900, None)}):
        with warnings.catch_warnings(action="ignore"):
            spanfold.cut(whole, **options).write(tmp_path / "a.parquet")
        assert parked(spanfold.read(tmp_path / "a.parquet")) == ["run", "recv"], options
    assert parked(scoped(whole, step_span="aten::mm")) == ["run", "recv"]


@pytest.mark.parametrize(("name", "frames"), [("qwen-h100", 5), ("qwen-mi300", 5), ("vllm-cuda-graphs", 0)])
def test_a_real_monitor_thread_is_parked_and_in_no_stack(name, frames, tmp_path):
    profile = read_quietly(shared(f"formats/kineto/traces/{name}.json.gz"))
    assert len(parked(profile)) == frames
    profile.write(tmp_path / "a.folded", measure="wall")
    lines = (tmp_path / "a.folded").read_text(encoding="utf-8").splitlines()
    wall = profile.table.filter(pc.field("basis") == "wall")["counted_ns"]
    assert sum(int(line.rpartition(" ")[2]) for line in lines) == pc.sum(wall).as_py()
    assert not any("_monitor.py" in line for line in lines)


def test_labels_follow_the_header_and_any_column_can_be_scanned_alone():
    both = spanfold.merge([threads(*WORKER), threads(*WAITER)])
    first, second = both.header.sources
    labelled = derive(both, header=replace(both.header, sources=(first, replace(second, labels='{"a":"b"}'))))
    assert labelled.table["labels"].to_pylist() == [None, None, '{"a":"b"}', '{"a":"b"}']
    for name in (*COUNTED, "labels"):
        alone = [value for batch in scan(labelled, [name]) for value in batch[name].to_pylist()]
        assert alone == labelled.table[name].to_pylist()


@pytest.mark.parametrize("size", [1, 3, 5, 100])
@pytest.mark.parametrize("depth_first", [True, False])
def test_totals_count_alike_wherever_their_batches_end(size, depth_first):
    builder = TreeBuilder("runs")
    for _ in range(3):
        load = Node("load", 50, [Node("read", 40)], relation="overlap")
        builder.add(Node("run", 100, [load, Node("eval", 70)]), builder.track("llama.cpp", "runs"))
    profile = builder.finish("id", "test", "test")
    order = list(range(12)) if depth_first else sorted(range(12), key=lambda n: n % 4)

    def scanner(columns, _):
        [batch] = scan(profile, columns)
        return (batch.take(order[first : first + size]) for first in range(0, 12, size))

    batches = Counting(profile.header, scanner).scan(["name", "counted_ns"], {})
    counted = [(row["name"], row["counted_ns"]) for batch in batches for row in batch.to_pylist()]
    assert len(counted) == 12
    assert set(counted) == {("run", 30), ("load", None), ("read", None), ("eval", 70)}
