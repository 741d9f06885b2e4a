import json

import pytest

import spanfold
from tests.analysis.layerwise.support import by_names, sample
from tests.support import FIXTURES, perfetto_sql

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")

DOCUMENT = FIXTURES / "layerwise/vllm.json"
PRINTED = FIXTURES / "layerwise/summary.txt"


def read_text(tmp_path, text):
    (tmp_path / "input").write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
    return spanfold.read(tmp_path / "input")


def codes(profile):
    return [notice.code for notice in profile.header.sources[0].warnings]


def times(profile):
    return [
        (row["name"], row["parent_id"], row["duration_ns"], row["calls"]) for row in profile.table.to_pylist()
    ]


def test_the_sample_is_read_once_as_totals():
    profile = spanfold.read(sample("gpu_constructed.json"))
    rows = profile.table.to_pylist()
    assert {(row["kind"], row["basis"], row["start_ns"]) for row in rows} == {("total", "device", None)}
    phases = [(row["name"], row["step"], row["duration_ns"]) for row in rows if row["role"] == "step"]
    assert phases == [("prefill", 0, 180_500), ("decode_1", 1, 25_000)]
    assert sum(row["step"] == 0 for row in rows) == 1 + 35
    assert round(json.loads(rows[1]["args"])["pct_cuda_time"], 2) == 92.24
    assert [row["duration_ns"] for row in rows if row["name"] == "CUDAGraphRunner"] == [22_000]
    assert codes(profile) == ["graph-times"]
    summary = by_names(spanfold.summary(profile, by="module"))
    linear = summary["TinyLM", "DecoderLayer", "MLP", "Linear(weight=bfloat16[256, 256])"]
    assert (linear["calls"], linear["device_ns"]) == (4, 53_000)


def test_a_repeated_summary_root_counts_once(tmp_path):
    roots = json.loads(sample("gpu_constructed.json").read_text())["prefill"]["summary_stats"]
    assert (len(roots), sum(root["entry"]["cuda_time_us"] for root in roots)) == (3, 194.5)
    profile = read_text(tmp_path, {"summary_stats": roots})
    assert times(profile)[0] == ("phase", None, 180_500, None)
    assert codes(profile) == ["repeated-root"]
    roles = {row["name"]: row["role"] for row in profile.table.to_pylist()}
    assert [roles[name] for name in ("Identity", "Memset (Device)", "fused_attention_kernel")] == [
        "module",
        "copy",
        "kernel",
    ]


@pytest.mark.parametrize(("tree", "printed", "repeated"), [("model", 33, 0), ("summary", 18, 2)])
def test_printed_tables(tree, printed, repeated):
    path = sample(f"gpu_constructed_prefill_{tree}_table.txt")
    assert len(path.read_text().splitlines()) == 2 + printed
    rows = times(spanfold.read(path))
    assert len(rows) == 1 + printed - repeated
    assert [row[1:3] for row in rows[:4]] == [(None, 180_500), (0, 166_500), (1, 4_000), (2, 4_000)]


def test_both_printed_tables_of_one_step_count_once(tmp_path):
    model, summary = (sample(f"gpu_constructed_prefill_{tree}_table.txt") for tree in ("model", "summary"))
    assert times(read_text(tmp_path, f"{model.read_text()}\n{summary.read_text()}")) == times(
        spanfold.read(model)
    )


def test_the_llama_excerpt():
    profile = spanfold.read(sample("llama_prefill_summary_excerpt.txt"))
    rows = spanfold.summary(profile, by="module").to_pylist()
    assert [row["depth"] for row in rows] == [0, 1, 2, 3]
    assert (rows[0]["device_ns"], rows[3]["device_ns"]) == (31_788_890, 59_200)
    assert "97.33% of about 32,661 us" in str(profile.header.sources[0].warnings[0])


def test_the_graph_excerpt():
    profile = spanfold.read(sample("cudagraph_summary_excerpt.txt"))
    _, root, *children = profile.table.to_pylist()
    assert (root["duration_ns"], json.loads(root["args"])["pct_cuda_time"]) == (4_238_000, 84.41)
    assert [row["parent_id"] for row in children] == [root["id"]] * 6
    assert [sum(row[name] for row in children) for name in ("duration_ns", "calls")] == [1_709_000, 233]
    assert [(row["calls"], row["duration_ns"]) for row in children[-2:]] == [(128, 256_000), (96, 1_440_000)]
    assert codes(profile) == ["graph-times", "partial-table"]


@pytest.mark.parametrize("tree", ["model", "summary"])
def test_csv_is_refused_for_its_lack_of_depths(tree):
    with pytest.raises(spanfold.SpanfoldError, match="no depths"):
        spanfold.read(sample(f"gpu_constructed_prefill_{tree}_table.csv"))


def test_phases_are_sorted_by_number_and_secrets_left_out(tmp_path):
    document = json.loads(DOCUMENT.read_text())
    document["context"]["engine_args"] |= {"hf_token": "hunter2", "download_dir": "/private"}
    phase = document.pop("decode_1")
    del phase["metadata"]
    profile = read_text(tmp_path, {"decode_10": phase, "decode_2": phase, **document})
    phases = [(name, total) for name, parent, total, _ in times(profile) if parent is None]
    assert phases == [("prefill", 64_000), ("decode_2", 16_000), ("decode_10", 16_000)]
    engine = json.loads(profile.header.sources[0].metadata)["context"]["engine_args"]
    assert engine == {"model": "toy", "tensor_parallel_size": 1}


@pytest.mark.parametrize("prefix", ["", "(Worker pid=71) INFO 03-04 10:11:12 | ", "    "])
def test_a_table_in_a_log(tmp_path, prefix):
    lines = PRINTED.read_text().splitlines()
    lines[4:4] = ["", "an unrelated line"]
    profile = read_text(tmp_path, "".join(f"{prefix}{line}\n" for line in ["starting", *lines, "done"]))
    assert times(profile)[1:] == [
        ("Toy", 0, 60_000, 1),
        ("Linear(weight=float16[64, 32])", 1, 60_000, 2),
        ("gemm_kernel", 2, 60_000, 2),
        ("Sampler", 0, 4_000, 1),
        ("Memcpy DtoH", 4, 4_000, 1),
    ]
    assert codes(profile) == []


def test_a_damaged_row_is_reported(tmp_path):
    assert "bad-row" in codes(read_text(tmp_path, PRINTED.read_text()[:-20]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"summary_stats": [], "model_stats": []}', "trees are empty"),
        ('{"summary_stats": [{"entry": {"name": "M"}}]}', "cuda_time_us"),
        ('{"summary_stats": [{"entry": {"name": "M", "cuda_time_us": -1}}]}', ">= 0"),
        ('{"summary_stats": [{"entry": {"name": "M", "cuda_', "cut short"),
        ('# run 3\n{"summary_stats": [{"entry": {"name": "M", "cuda_time_us": 1}}]}', "save the JSON alone"),
        ("name   | cuda_time_us | pct_cuda_... | invocations\n=====\n", "no rows"),
    ],
)
def test_refusals(tmp_path, text, cause):
    with pytest.raises(spanfold.SpanfoldError, match=cause):
        read_text(tmp_path, text)


def test_it_opens_in_perfetto(tmp_path):
    spanfold.read(DOCUMENT).write(tmp_path / "out.pftrace")
    (rows,) = perfetto_sql(tmp_path / "out.pftrace", "select dur from slice where name = 'Toy' order by ts")
    assert [row["dur"] for row in rows] == [60_000, 12_000]
