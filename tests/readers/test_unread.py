import pytest

import spanfold
from tests.support import FIXTURES


def refusal(tmp_path, text):
    path = tmp_path / "input"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(spanfold.SpanfoldError) as error:
        spanfold.read(path)
    return str(error.value)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Name    Self CPU %      Self CPU   CPU total %\n", "export_chrome_trace"),
        ("Model execution time (GPU): 12.000 ms, 83.333 tokens/s\n", "KTransformers"),
        ("hello\n\n[ Prompt: 3801.2 t/s | Generation: 930.4 t/s ]\n", "add -v"),
        ("INSERT INTO llama_bench (build_commit, n_prompt, n_gen, avg_ns) VALUES ('a', '1');\n", "-o json"),
        ((FIXTURES / "layerwise/summary.txt").read_text().partition("invocations")[2], "its heading"),
        ("main;linear;addmm 120\nmain 3\n", "folded stacks"),
        ('"Kind","Kernel_Name","Start_Timestamp"\n', "--output-format json"),
    ],
)
def test_what_is_known_and_not_read_is_named(tmp_path, text, advice):
    assert advice in refusal(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "column", "table"),
    [
        ("qnn/viewer.csv", "Event Level", "QNN's profile CSV"),
        ("qnn/viewer.csv", "Msg Timestamp", "QNN's profile CSV"),
        ("ggml/cl_profiling.csv", "kernel name", "cl_profiling.csv"),
        ("ggml/cl_profiling.csv", "exec duration (ms)", "cl_profiling.csv"),
        ("estimate/predicted.csv", "value", "a table of costs"),
        ("estimate/ranking.csv", "BW_COMPUTE", "HyperParallel"),
        ("kt/lora.table.txt", "total_ms", "KTransformers"),
        ("layerwise/summary.txt", "cuda_time_us", "vLLM"),
    ],
)
def test_a_table_without_one_of_its_columns(tmp_path, name, column, table):
    message = refusal(tmp_path, (FIXTURES / name).read_text(encoding="utf-8").replace(column, "other"))
    assert (table in message, f"no column {column!r}" in message) == (True, True), message


@pytest.mark.parametrize(("name", "lines"), [("qnn/viewer.csv", 2), ("ggml/cl_profiling.csv", 1)])
def test_rows_without_their_header_are_read(tmp_path, name, lines):
    (tmp_path / "rows").write_text((FIXTURES / name).read_text().split("\n", lines)[-1])
    columns = ["name", "duration_ns", "cycles"]
    whole = spanfold.read(FIXTURES / name).table.select(columns)
    assert spanfold.read(tmp_path / "rows").table.select(columns) == whole
