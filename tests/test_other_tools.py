"""The examples of docs/other-tools.md. Those that read run in a process where spanfold cannot be imported."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import spanfold
from spanfold.cli.main import main
from tests.examples import blocks
from tests.support import FIXTURES, LOSSES, ROOT, perfetto_sql, shared
from tests.traces import load_exactly, read_quietly

NODE_MODULES = Path(os.environ.get("SPANFOLD_NODE_MODULES", ROOT / "node_modules"))
WITHOUT_SPANFOLD = "import sys; sys.modules['spanfold'] = None\n"


def kt_total(path):
    root = r"wrapper\.(tp\.\w+\.total|weights\.base_reload)\.total_ns"
    stages = json.loads(path.read_bytes())["layers"].values()
    return sum(ns for each in stages for key, ns in each.items() if re.fullmatch(root, key))


def kernel_total(path):
    work = ("kernel", "gpu_memcpy", "gpu_memset")
    return sum(event["dur"] for event in load_exactly(path)[0] if event.get("cat") in work)


# The file, where its time is, and the total by the file's own figures.
OWN_TOTALS = {
    "kt": ("kt/lora.json", "wall", "counted_ns", kt_total),
    "qnn": ("qnn/viewer.txt", "device", "counted_cycles", lambda _: 90_000 + 45_000),
    "ggml": ("ggml/server.log", "device", "counted_ns", lambda _: 168_000),
    "gpu": ("gpu/train/rank0.json.gz", "device", "counted_ns", kernel_total),
}


def run(heading, folder):
    """What the last block of a section prints."""
    printed = ""
    for language, code in blocks("other-tools.md", heading):
        if language == "sh":
            commands = [shlex.split(line) for line in code.splitlines()]
        elif language == "js":
            commands = [["node", "--input-type=module", "-e", code]]
        else:
            commands = [["python", "-c", WITHOUT_SPANFOLD + code]]
        for program, *arguments in commands:
            if program == "spanfold":
                assert main(arguments) == 0
                continue
            command = [sys.executable if program == "python" else program, *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
            assert done.returncode == 0, done.stderr
            printed = done.stdout
    return printed


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "schema", tmp_path / "schema")
    (tmp_path / "fixtures").mkdir()
    shutil.copy(FIXTURES / "tiny-transformer.json.gz", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    [(_, opening)] = blocks("other-tools.md", "Use the table in other tools")
    assert main(shlex.split(opening.splitlines()[0].removeprefix("$ spanfold "))) == 0
    return tmp_path


@pytest.fixture(scope="module")
def top_names():
    """From the trace's JSON alone, with a stack of open spans."""
    events, _ = load_exactly(FIXTURES / "tiny-transformer.json.gz")
    own, stack = Counter(), []
    for event in sorted(
        (e for e in events if e["ph"] == "X"), key=lambda e: (str(e["tid"]), e["ts"], -e["dur"])
    ):
        end = event["ts"] + event["dur"]
        while stack and (stack[-1]["tid"] != event["tid"] or stack[-1]["ts"] + stack[-1]["dur"] < end):
            stack.pop()
        for each, sign in [(event, 1), *((parent, -1) for parent in stack[-1:])]:
            if each["cat"] != "Trace":
                own[each["name"]] += sign * event["dur"]
        stack.append(event)
    return "".join(f"{name} {ns}\n" for name, ns in own.most_common(3))


@pytest.mark.parametrize(
    ("heading", "package"),
    [("DuckDB", "duckdb"), ("Polars", "polars"), ("pandas", "pandas"), ("Protobuf in Python", "grpc_tools")],
)
def test_python_tools_read_without_spanfold(heading, package, clone, top_names):
    pytest.importorskip(package)
    assert run(heading, clone) == top_names


def test_gpu_time_by_operator_is_one_group_by(tmp_path, monkeypatch):
    """The figures are TraceLens's: 48 calls of 84.5 microseconds."""
    duckdb = pytest.importorskip("duckdb")
    trace = shared("formats/kineto/traces/qwen-h100.json.gz")
    monkeypatch.chdir(tmp_path)
    read_quietly(trace).write("trace.parquet")
    [(_, query)] = blocks("other-tools.md", "GPU time by operator")
    found = {(op, (shape or "").replace(" ", "")): ns for op, shape, ns in duckdb.sql(query).fetchall()}
    assert found["aten::mm", "[[8944,1024],[1024,2816]]"] / 48 == pytest.approx(84_500, abs=50)
    work = [e for e in load_exactly(trace)[0] if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    assert sum(found.values()) == sum(event["dur"] for event in work)


@pytest.mark.parametrize("producer", OWN_TOTALS)
def test_each_query_adds_up_to_the_producers_own_total(producer, tmp_path, monkeypatch, capsys):
    """The lists of three are made whole, and ask for the producer's basis and unit, as the page says to."""
    duckdb, _, _ = map(pytest.importorskip, ("duckdb", "polars", "pandas"))
    name, basis, column, total = OWN_TOTALS[producer]
    monkeypatch.chdir(tmp_path)
    read_quietly(path := FIXTURES / name).write("trace.parquet")
    total = total(path)

    for page, heading in (("other-tools.md", "The five words"), ("../schema/README.md", "What counts")):
        [(_, query)] = blocks(page, heading)
        sums = {row[0]: row[1 + (column == "counted_cycles")] for row in duckdb.sql(query).fetchall()}
        assert sums[basis] == total
    for heading in ("DuckDB", "Polars", "pandas"):
        [(_, code)] = blocks("other-tools.md", heading)
        code = code.replace("wall", basis).replace("counted_ns", column)
        exec(code.replace("LIMIT 3", "").replace("(3)", "(10**6)"), {})
        amounts = [line.rpartition(" ")[2] for line in capsys.readouterr().out.splitlines()]
        assert sum(map(int, filter(str.isdigit, amounts))) == total, heading
    if basis == "device":
        [(_, query)] = blocks("other-tools.md", "GPU time by operator")
        assert sum(row[2] for row in duckdb.sql(query.replace("counted_ns", column)).fetchall()) == total


def test_node_reads_the_arrow_file(clone, top_names):
    if not (shutil.which("node") and (NODE_MODULES / "apache-arrow").exists()):
        pytest.skip(f"needs node, and apache-arrow in {NODE_MODULES}")
    (clone / "node_modules").symlink_to(NODE_MODULES.resolve())
    assert run("Arrow in Node", clone) == top_names


def test_node_reads_the_protobuf(clone, top_names):
    if not (shutil.which("node") and shutil.which("buf") and (NODE_MODULES / ".bin/protoc-gen-es").exists()):
        pytest.skip(f"needs node, buf, and @bufbuild/protobuf and protoc-gen-es in {NODE_MODULES}")
    (clone / "node_modules").symlink_to(NODE_MODULES.resolve())
    (clone / "package.json").write_text('{"type": "module"}')
    assert run("Protobuf in Node", clone) == top_names


@pytest.mark.parametrize(
    ("heading", "starts"), [("Writing with pyarrow", (0, 100, 400)), ("Writing with DuckDB", (0, 0, 200))]
)
def test_a_table_from_the_specification_alone_opens_in_perfetto(heading, starts, clone):
    run(heading, clone)
    assert spanfold.read("mine.parquet").table["self_ns"].to_pylist() == [300, 200, 500]
    losses, slices = perfetto_sql(
        "mine.pftrace", LOSSES, "select name, ts, dur, depth from slice order by ts, depth"
    )
    assert losses == []
    assert [tuple(row.values()) for row in slices] == list(
        zip(("request", "tokenize", "decode"), starts, (1000, 200, 500), (0, 1, 1), strict=True)
    )
