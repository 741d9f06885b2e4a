"""Charts, `--tracks`, and the commands under findings."""

import json
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

import spanfold
from spanfold.cli.main import main
from tests.support import FIXTURES
from tests.traces import kernel, read_quietly, span

HOSTILE = "a.b['c'] \" + datum.x </script>"


@pytest.fixture
def trace(tmp_path):
    events = [span("aten::mm", 0, 7, cat="cpu_op"), kernel(HOSTILE, 10, 500), kernel("b", 900, 100)]
    (tmp_path / "-x.json").write_text(json.dumps({"traceEvents": events}))
    return tmp_path / "-x.json"


@pytest.fixture(scope="module")
def schema():
    jsonschema = pytest.importorskip("jsonschema")
    altair = find_spec("altair") or pytest.skip("needs altair, for its copy of Vega-Lite's schema")
    file = Path(altair.origin).parent / "vegalite/v6/schema/vega-lite-schema.json"
    return jsonschema.Draft7Validator(json.loads(file.read_text("utf-8")))


def charts(capsys, schema, path, by):
    assert main(["summary", str(path), "--by", by, "--format", "vega-lite"]) == 0
    specification = json.loads(capsys.readouterr().out)
    schema.validate(specification)
    return specification.get("vconcat", [specification])


def test_each_section_is_a_chart_whose_names_are_only_data(capsys, schema, trace):
    device, host = charts(capsys, schema, trace, "name")
    assert device.pop("data")["values"] == [
        {"name": HOSTILE, "self": 500_000},
        {"name": "b", "self": 100_000},
    ]
    assert host["data"]["values"] == [{"name": "aten::mm", "self": 7_000}]
    assert "script" not in json.dumps(device)


def test_a_table_with_columns_of_its_own(capsys, schema, trace):
    [chart] = charts(capsys, schema, trace, "device")
    assert [row["busy_ns"] for row in chart["data"]["values"]] == [600_000]


def test_a_sweep_has_a_chart_for_each_test(capsys, schema):
    prefill, _ = charts(capsys, schema, FIXTURES / "ggml/bench/flash-attention.md", "benchmark")
    bars = {row["name"]: row["tokens_per_s"] for row in prefill["data"]["values"]}
    assert bars == {"pp32, fa 0": 6423.44, "pp32, fa 1": 11043.31}


def test_a_tree_is_no_bar_chart(capsys, trace):
    assert main(["summary", str(trace), "--format", "vega-lite"]) == 2
    assert "--by" in capsys.readouterr().err


def test_tracks_leave_out_the_others(capsys, trace):
    profile = read_quietly(trace)
    assert set(spanfold.summary(profile, "name", tracks="GPU *")["name"].to_pylist()) == {HOSTILE, "b"}
    assert set(spanfold.diff(profile, profile, tracks="GPU *")["name"].to_pylist()) == {HOSTILE, "b"}
    assert main(["diff", str(trace), str(trace), "--tracks", "GPU *", "--format", "json"]) == 0
    assert {row["name"] for row in json.loads(capsys.readouterr().out)} == {HOSTILE, "b"}


def test_a_findings_command_runs_and_keeps_the_tracks(capsys, trace, monkeypatch):
    events = [kernel("big", 0, 500), kernel("b", 500, 100), kernel("c", 600, 100)]
    trace.write_text(json.dumps({"traceEvents": events}))
    monkeypatch.chdir(trace.parent)
    assert main(["summary", "--tracks", "GPU *", "--", "-x.json"]) == 0
    command = shlex.split(capsys.readouterr().out.splitlines()[1])
    assert command == ["spanfold", "summary", "./-x.json", "--tracks", "GPU *", "--by", "op"]
    assert main(command[1:]) == 0
