"""What holds for every dialect: recognition, mixed and untidy logs, and damage."""

import contextlib
import io
import random

import pytest

from spanfold.errors import SpanfoldError
from spanfold.readers import ggml
from spanfold.readers.input import Input
from tests.readers.ggml.rows import US, fixture, total
from tests.support import samples, shared

LOGS = ["server.log", "graph_print.log", "hexagon.log"]
FILES = [*LOGS, "cl_profiling.csv", "cl_trace.json", "dflash_stats.json"]


def content(rows):
    return [
        (row.name, row.parent_id, row.thread, row.duration_ns, row.calls, row.op, row.args) for row in rows
    ]


def test_of_the_dialects_that_time_one_run_the_finest_counts(read):
    rows = read("".join(map(fixture, LOGS)))
    assert {(root.process, root.relation, root.duration_ns / US) for root in rows.roots} == {
        ("Vulkan", "part", 168),
        ("IK_PRINT_TIMING", "part", 474),
        ("IK_PRINT_TIMING", "part", 905_500 - 474),
        ("llama.cpp server", "overlap", 400_250),
        ("llama.cpp runs", "overlap", 905_500),
        ("ggml_graph_print", "overlap", 410),
        ("Hexagon", "part", 100),
    }
    assert (rows.source.producer, rows.warnings) == ("ggml", {})


@pytest.mark.parametrize("path", samples("formats/ggml/samples/*.log", "formats/ggml/samples/*.csv"))
def test_self_times_add_up_to_the_roots(sample, path):
    rows = sample(path.rpartition("/")[2])
    assert min(row.self_ns for row in rows) >= 0
    assert total(rows.where(counted=True), "self_ns") == total(rows.roots)


@pytest.mark.parametrize(
    "prefix",
    [
        "0.06.895.980 I ",
        "Jun 03 10:00:01 box llama-server[812]: ",
        "[TRACE] [plugin.cpp:52:log] ",
        "> ",
        "2026-06-03 10:00:01 CEST INFO ",
        "\x1b[32mllama-1  |\x1b[0m ",
    ],
)
def test_log_prefixes_change_nothing(read, prefix):
    text = "".join(map(fixture, LOGS))
    rows = read("".join(prefix + line for line in text.splitlines(keepends=True)))
    assert (content(rows), rows.warnings) == (content(read(text)), {})


@pytest.mark.parametrize("name", FILES)
def test_a_file_saved_on_windows(read, name):
    rows = read(fixture(name).replace("\n", "\r\n").encode("utf-16"))
    assert (content(rows), rows.warnings) == (content(read(fixture(name))), {})


def test_a_log_copied_from_a_web_page(read):
    text = "".join(map(fixture, LOGS))
    assert content(read(text.replace(" ", "\xa0"))) == content(read(text))


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_never_gives_a_time_that_the_whole_file_lacks(read, name):
    def times(rows):
        return {(row.name, row.duration_ns) for row in rows if not row.children and "derived" not in row.args}

    text = fixture(name)
    whole = {(row.name, row.duration_ns) for row in read(text)}
    for end in random.Random(1).sample(range(1, len(text)), 40):
        with contextlib.suppress(SpanfoldError):
            assert times(read(text[:end])) <= whole, text[:end]


@pytest.mark.parametrize("name", FILES)
def test_damage_gives_a_message_or_rows_with_no_negative_time(read, name):
    generator = random.Random(2)
    for _ in range(40):
        text = fixture(name)
        for at in generator.sample(range(len(text)), 3):
            junk = generator.choice(["", "\n", "9" * 19, "-", "|", "(", '"', "\0", "e99", ", "])
            text = text[:at] + junk + text[at + generator.randrange(8) :]
        with contextlib.suppress(SpanfoldError):
            assert all((row.self_ns or 0) >= 0 for row in read(text))


@pytest.mark.parametrize("name", ["graph_profiler_table_real.md", "sched_profile_v3_constructed.json"])
def test_unmerged_profilers_are_refused_by_name(sample, name):
    with pytest.raises(SpanfoldError, match=r"unmerged llama\.cpp pull request"):
        sample(name)


@pytest.mark.parametrize("path", samples("formats/kineto/traces/**/*.json*"))
def test_no_kineto_trace_is_claimed(path):
    with shared(path).open("rb") as stream:
        assert not ggml.recognise(Input(path, stream))


@pytest.mark.parametrize(
    "text",
    [
        '[{"name": "k", "cat": "OpenCL", "ph": "X", "ts": 1, "dur": 2, "pid": 1, "tid": "Device"}]',
        '{"traceEvents": [{"name": "k", "ph": "X", "args": {"graph_kv_node_k_proj_us": 1}}]}',
    ],
)
def test_chrome_traces_that_look_alike_are_not_claimed(text):
    assert not ggml.recognise(Input("trace", io.BytesIO(text.encode())))
