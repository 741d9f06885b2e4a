"""What must hold of the gate on every real sample, whatever its figures are."""

import random
import re

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.analysis.database import Database
from spanfold.analysis.diff.gate import judge
from tests.support import FIXTURES, GPU_FIXTURES, samples, shared

# Left out: excerpts, constructed files, captures of graphs, and other spellings of the same run.
SKIPPED = ("constructed", "excerpt", "capture", ".repr.", ".table.", "inspector", "perfetto-in/samples/torch")
FORMATS = "executorch ggml ggml-more graphs kt litert nsys ort perfetto-in qnn rocpd rocprof trtexec xplane"
FOUND = samples("formats/kineto/traces/*", *(f"formats/{each}/samples/*" for each in FORMATS.split()))
REAL = [name for name in FOUND if not any(word in name for word in SKIPPED)]
TIMES = ("start_ns", "duration_ns", "self_ns", "start_cycle", "cycles", "self_cycles")

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")


def read(name):
    try:
        return spanfold.read(shared(name))
    except spanfold.SpanfoldError:
        pytest.skip("it is no profile by itself")


def stored(profile, folder):
    profile.write(folder / "copy.parquet")
    return pq.read_table(folder / "copy.parquet")


def edited(table, folder):
    pq.write_table(table.drop_columns(["counted_ns", "counted_cycles"]), folder / "edited.parquet")
    return spanfold.read(folder / "edited.parquet")


def slowed(table, rows):
    """With the clock of some `rows` running at half speed."""
    for name in TIMES:
        origin = (pc.min(table[name]).as_py() or 0) * name.startswith("start")
        doubled = pc.add(pc.subtract(table[name], origin), table[name])
        table = table.set_column(table.column_names.index(name), name, pc.if_else(rows, doubled, table[name]))
    return table


def one_case(database, table, seed):
    """The rows of one source. In a table of totals, they are only those of the steps of one case."""
    found = [row for row in database.rows("from samples where value > 0 order by all") if row["covers"]]
    found = [row for row in found if row["tokens"] or row["phase"] != "prefill"] or found
    chosen = random.Random(seed).choice(found)
    steps = [row["step"] for row in found if row["benchmark"] == chosen["benchmark"]]
    rows = pc.equal(table["source_id"].cast(pa.string()), chosen["source_id"])
    if table["start_ns"].null_count < len(table) or None in steps:
        return rows
    return pc.and_(rows, pc.is_in(table["step"], pa.array(steps, table["step"].type)))


@pytest.mark.parametrize("name", REAL)
def test_a_profile_passes_and_a_slowed_copy_never_does(name, tmp_path):
    profile = read(name)
    table, whole = stored(profile, tmp_path), Database(profile)
    copy = spanfold.read(tmp_path / "copy.parquet")
    assert copy == profile
    # The gate goes by nothing but the profile, so a few copies are enough to judge.
    same = judge(whole, Database(copy) if random.Random(name).random() < 0.1 else whole, 0)
    assert (same.exit_code, {case.word for case in same.cases}) == (0, {"the same"})
    slower = Database(edited(slowed(table, one_case(whole, table, name)), tmp_path))
    verdict = judge(whole, slower, 0.05)
    assert (verdict.exit_code, "faster" in {case.word for case in verdict.cases}) == (1, False)


@pytest.mark.parametrize("name", [*GPU_FIXTURES[:4], *samples("formats/kineto/traces/qwen-h100*")])
def test_an_unchanged_benchmark_does_not_hide_a_slower_trace(name, tmp_path):
    trace, benchmark = read(name), spanfold.read(FIXTURES / "ggml/bench/b9222.json")
    slower = edited(slowed(stored(trace, tmp_path), True), tmp_path)
    base, new = (spanfold.merge([each, benchmark]) for each in (trace, slower))
    assert spanfold.verdict(base, new, fail_over=0.05).exit_code == 1
    assert spanfold.verdict(base, benchmark, fail_over=0.05).exit_code == 2


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("kineto/traces/two-ranks", "rank"),
        ("nsys/samples/two-ranks-nccl-before.sqlite.gz", "rank"),
        ("xplane/samples/jax-mi300-8gpu.xplane.pb.gz", "process"),
        ("ggml-more/samples/ops-sycl-2024.log", "name"),
        ("ggml/samples/vulkan_b9222_generated.log", "process"),
        ("kt/samples/server_perf_line.log", "name"),
    ],
)
def test_dropping_a_rank_device_or_case_never_passes(name, part, tmp_path):
    profile = read(f"formats/{name}")
    table = stored(profile, tmp_path)
    work = table.filter(pc.field("role").isin(["kernel", "stage", "step"]))
    dropped = random.Random(name).choice(sorted(work[part].drop_null().unique().to_pylist()))
    rest = edited(table.filter((pc.field(part) != dropped) | pc.field(part).is_null()), tmp_path)
    verdict = spanfold.verdict(profile, rest, fail_over=0.05)
    assert (verdict.exit_code, bool(re.search("lacks|no work|fewer|lost", verdict.reason))) == (2, True)
