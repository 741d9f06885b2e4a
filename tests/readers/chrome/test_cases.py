import json
import warnings

import pytest

import spanfold
from tests.support import cli, samples, shared

CASES = [path.rpartition("/")[2] for path in samples("formats/kineto/cases/*") if "expected" not in path]


def case(name):
    return shared(f"formats/kineto/cases/{name}")


def read(name):
    """The records, the spans among them and the source."""
    with warnings.catch_warnings(action="ignore"):
        profile = spanfold.read(case(name))
    rows = profile.table.to_pylist()
    return rows, [row for row in rows if row["kind"] == "span"], profile.header.sources[0]


def named(rows, name):
    [row] = [row for row in rows if row["name"] == name]
    return row


def counts(source):
    return {notice.code: notice.count for notice in source.warnings}


@pytest.mark.parametrize("name", CASES)
def test_outcome_and_counts(name):
    expected = json.loads(case("expected.json").read_text())[name]
    if expected["outcome"] != "read":
        with pytest.raises(spanfold.SpanfoldError, match=name):
            spanfold.read(case(name), strict=True)
    if expected["outcome"] != "refuse":
        _, spans, source = read(name)
        assert len(spans) == expected["spans"]
        assert sum(span["duration_ns"] for span in spans) == expected["sum_dur_ns"]
        assert bool(source.warnings) == (expected["outcome"] == "read-with-warning")
        assert all(notice.place for notice in source.warnings)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("empty-file.json", "empty"),
        ("execution-trace.json", "PyTorch's execution trace"),
        ("truncated-in-header.json", "cut short or damaged before its events"),
    ],
)
def test_refusals_name_the_cause(name, cause):
    with pytest.raises(spanfold.SpanfoldError, match=f"{name}: .*{cause}"):
        spanfold.read(case(name))


@pytest.mark.parametrize(
    ("name", "names", "notices"),
    [
        (
            "name-backslashes.json",
            [r"pkg\models\tiny.py(14): forward", "aten::mm", r"pkg\utils\norm.py(3): scale"],
            {"bad-backslash": 2},
        ),
        (
            "name-bare-quotes.json",
            ['{"mode": "fast", "bits": "8"}(2): build', "aten::add", 'load "warm" cache'],
            {"bare-quote": 2},
        ),
        (
            "name-control-characters.json",
            ["gen\tblock\x02(1): <module>", "aten::relu", "first line\nsecond line(1): <module>"],
            {"control-character": 2},
        ),
        (
            "name-invalid-utf8.json",
            ["lib/cfg.py(0): \ufffd!\ufffd", "aten::cat", "étape 解码"],
            {"invalid-unicode": 1},
        ),
        ("truncated-gzip.json.gz", ["aten::embedding", "aten::mul", "aten::silu"], {"cut-short": 1}),
        ("truncated-mid-event.json", ["aten::linear", "aten::t"], {"cut-short": 1}),
    ],
)
def test_names(name, names, notices):
    _, spans, source = read(name)
    assert [span["name"] for span in spans] == names
    assert counts(source) == notices


def test_bare_words_become_strings_and_names_are_left_alone():
    _, (operator, *copies), source = read("args-bare-inf.json")
    assert operator["name"] == "aten::copy_ inf, N/A"
    assert [json.loads(copy["args"])["memory bandwidth (GB/s)"] for copy in copies] == ["inf", "N/A", 0.008]
    assert counts(source) == {"bare-word": 2}


def test_a_key_with_no_value_is_absent():
    args = json.loads(read("args-missing-value.json")[1][-1]["args"])
    assert "Process Group Description" not in args
    assert (args["Process Group Name"], args["Process Group Ranks"]) == ("0", "[0, 1]")


def test_a_trailing_comma_loses_no_args():
    args = json.loads(named(read("args-trailing-comma.json")[1], "aten::empty")["args"])
    assert args == {"Device": 4100, "External id": 1, "Trace name": "PyTorch Profiler", "Trace iteration": 0}


def test_the_base_time_behind_a_damaged_log_line_is_found():
    _, spans, source = read("log-lines-bare-quotes.json")
    assert named(spans, "aten::sum")["start_ns"] == 1722353884000010000
    assert json.loads(source.metadata)["WARNING"] == ['skipped record "slot": 4, "queue": 2 while flushing']


@pytest.mark.parametrize("name", ["dur-negative.json", "dur-overflow.json"])
def test_an_impossible_duration_is_zero_and_kept_in_args(name):
    events = json.loads(case(name).read_text())["traceEvents"]
    written = max((event for event in events if "dur" in event), key=lambda event: abs(event["dur"]))
    span = named(read(name)[1], written["name"])
    assert (span["duration_ns"], json.loads(span["args"])["written dur"]) == (0, written["dur"])


def test_a_start_of_zero_is_no_span():
    rows, _, source = read("ts-zero.json")
    assert named(rows, "conv_b")["kind"] == "other"
    assert min(row["start_ns"] for row in rows if row["start_ns"] is not None) > 10**18
    assert list(counts(source)) == ["zero-start"]


def test_frames_that_never_closed_keep_their_durations():
    name = "python-frames-never-closed.json"
    written = {
        e["name"]: round(e["dur"] * 1000)
        for e in json.loads(case(name).read_text())["traceEvents"]
        if "dur" in e
    }
    _, spans, source = read(name)
    assert {span["name"]: span["duration_ns"] for span in spans} == written
    assert counts(source) == {"frame-outlives-caller": 2}


def test_the_command_prints_a_repair_once_and_stores_it(tmp_path):
    source, out = case("name-backslashes.json"), tmp_path / "out.parquet"
    place = f"byte {source.read_bytes().index(92)}"
    result = cli("convert", source, "-o", out)
    [line] = [line for line in result.stderr.splitlines() if line.startswith("warning:")]
    assert result.returncode == 0 and place in line and "2 times" in line
    [stored] = spanfold.read(out).header.sources[0].warnings
    assert (stored.code, stored.place, stored.count) == ("bad-backslash", place, 2)
