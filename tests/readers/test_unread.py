import contextlib
import lzma
import marshal
import pickle
import random
import zipfile

import pytest

import spanfold
from tests.readers.timelines import notices, read
from tests.support import FIXTURES, ROOT, shared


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
        ('"Kind","Kernel_Name","Counter_Name"\n', "--kernel-trace"),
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


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"GGUF\x03\0\0\0", "a GGUF model"),
        (b"\x1c\0\0\0TFL3", "a LiteRT model"),
        (b"\x24\0\0\0ET12", "an ExecuTorch program"),
        (pickle.dumps({"segments": []}), "a pickle"),
        (lzma.compress(b"{}"), "xz"),
        (marshal.dumps({("file.py", 1, "main"): (1, 1, 0.5, 0.5, {})}), "cProfile's statistics"),
        (
            b'{"$schema": "https://www.speedscope.app/file-format-schema.json"' + b" " * 2**18,
            "a speedscope profile",
        ),
        (b"   ncalls  tottime  percall  cumtime\n", "cProfile"),
        (b"&&&& FAILED TensorRT.trtexec [TensorRT v8510]\n", "a trtexec log of no timed run"),
        (b"llama_model_loader: loaded meta data\n", "a llama.cpp log without its timings"),
        (b"some notes\n", "does not recognise"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nobody_is_told_to_switch_profiling_on(tmp_path, content, what):
    with pytest.raises(spanfold.SpanfoldError, match=what) as error:
        read(tmp_path / "input", content)
    assert "switched on" not in str(error.value)


def test_timings_beside_those_that_are_read_are_named(tmp_path):
    log = (FIXTURES / "ggml/whisper.log").read_bytes()
    profile = read(tmp_path / "log", log + b"Name  Self CPU %  Self CPU\n ncalls  tottime\n")
    [notice] = notices(profile).values()
    assert (notice.place, notice.count) == ("line 12", 2)
    assert all(what in notice.message for what in ("key_averages", "cProfile"))


def test_a_log_inside_an_archive_may_not_be_all_of_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as archive:
        archive.write(FIXTURES / "ggml/whisper.log", "whisper.log")
    assert "unpack it" in notices(read(tmp_path / "runs.zip"))["not-a-log"].message


def test_another_programs_log_after_json(tmp_path):
    parts = [(FIXTURES / name).read_bytes() for name in ("ggml/bench/chat.json", "trtexec/profile.log")]
    assert read(tmp_path / "log", b"\n".join(parts)).header.sources[0].producer == "tensorrt, ggml"


DAMAGED = (
    *("fixtures/executorch/run.etdp", "fixtures/litert/benchmark.log", "fixtures/trtexec/profile.log"),
    *("fixtures/ggml/whisper.log", "fixtures/ggml/backend_ops.log", "litert/samples/loop-xnnpack.pb"),
    *(
        "litert/samples/loop-xnnpack.csv",
        "ggml-more/samples/ops-metal.sql",
        "trtexec/samples/mobilenet.profile.json",
    ),
    *("executorch/samples/cnn-xnnpack-inspector.csv", "executorch/samples/cnn-xnnpack-inspector.txt"),
)


@pytest.mark.parametrize("name", DAMAGED)
def test_a_cut_file_is_refused_or_warned_of_or_has_only_right_steps(tmp_path, name):
    def steps(profile):
        rows = profile.table.to_pylist()
        return {(row["name"], row["duration_ns"], row["calls"]) for row in rows if row["role"] == "step"}

    data = (ROOT / name if name.startswith("fixtures") else shared(f"formats/{name}")).read_bytes()
    whole, chance = read(tmp_path / "input", data), random.Random(1)
    # Before their tables, these two logs give a whole result of their own.
    right = steps(whole) | {("inference", 20_400_000, 20), ("inference", 2_900_000_000, 20_000)}
    for at in chance.sample(range(len(data)), 15):
        with contextlib.suppress(spanfold.SpanfoldError):
            cut = read(tmp_path / "input", data[:at])
            assert notices(cut).keys() - notices(whole).keys() or steps(cut) <= right, at
        with contextlib.suppress(spanfold.SpanfoldError):
            read(tmp_path / "input", data[:at] + chance.randbytes(2) + data[at + 2 :]).table.validate(
                full=True
            )
