"""The reader of docs/python.md, installed as pip would install it."""

import gzip
import sys
import tomllib

import pytest

import spanfold
from spanfold.readers import plugins
from tests.examples import blocks
from tests.support import FIXTURES, cli

TICKS = b"#ticks\ninner 10 5\nouter 0 100\n"


def install(site, name, code, entries):
    (site / f"{name}.py").write_text(code)
    record = site / f"{name}-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    lines = "".join(f"{key} = {value}\n" for key, value in entries.items())
    (record / "entry_points.txt").write_text(f"[spanfold.readers]\n{lines}")


@pytest.fixture
def site(tmp_path, monkeypatch):
    (_, code), (_, project) = blocks("python.md", "Adding a reader")
    install(
        tmp_path, "ticks_reader", code, tomllib.loads(project)["project"]["entry-points"]["spanfold.readers"]
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in ("ticks_reader", "another"):
        sys.modules.pop(name, None)


def written(site, content):
    (site / "input").write_bytes(content)
    return site / "input"


@pytest.mark.parametrize("content", [TICKS, gzip.compress(TICKS), TICKS + b"#" * 3_000_000])
def test_a_plugin_is_found_by_content(site, content):
    table = spanfold.read(written(site, content)).table
    assert table.select(["name", "self_ns"]).to_pydict() == {"name": ["outer", "inner"], "self_ns": [95, 5]}


def test_the_command_takes_its_name_and_standard_input(site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    done = cli("info", "-", "--from", "ticks", input="a 0 1\nb 2 1\n")
    assert "2 span" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("format", "content"),
    [("ticks", b"a 0 1000\n"), ("xla", b'[{"ph": "X", "name": "a", "ts": 0, "dur": 1}]')],
)
def test_a_dataset_takes_the_name_of_a_plugin_or_a_dialect(site, format, content):
    spanfold.write_dataset(written(site, content), site / "lake", format=format)
    table = spanfold.read(site / "lake").table
    assert table.select(["name", "duration_ns"]).to_pylist() == [{"name": "a", "duration_ns": 1000}]


def test_an_unknown_name_lists_the_plugins(site):
    with pytest.raises(
        spanfold.SpanfoldError, match=r"unknown input format 'tick'.*chrome, .*onnxruntime, .*ticks$"
    ):
        spanfold.read(written(site, TICKS), format="tick")


def test_built_in_formats_do_not_look_for_plugins(site, monkeypatch):
    monkeypatch.setattr(plugins, "entry_points", lambda **_: pytest.fail("looked for plugins"))
    assert spanfold.read(FIXTURES / "kt/lora.json").header.sources[0].producer == "ktransformers"
    assert spanfold.read(FIXTURES / "ggml/server.log", format="ggml").header.sources[0].producer == "ggml"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(TICKS + b"oops\n", "line 4: expected NAME"), (gzip.compress(TICKS)[:-4], "the compressed data is cut")],
)
def test_a_refusal_names_the_file_once(site, content, cause):
    with pytest.raises(spanfold.SpanfoldError) as refusal:
        spanfold.read(written(site, content))
    assert str(refusal.value).startswith(f"{site / 'input'}: {cause}")


def test_a_broken_plugin_does_not_stop_the_others(site):
    install(site, "another", "import not_installed", {"another": "another"})
    with pytest.warns(spanfold.SpanfoldWarning, match="'another'.*not_installed"):
        assert spanfold.read(written(site, TICKS)).table.num_rows == 2


@pytest.mark.parametrize(
    ("result", "cause"), [("1 / 0", "ZeroDivisionError"), ("None", "returned no Profile")]
)
def test_a_faulty_plugin_is_named(site, result, cause):
    install(site, "another", f"def read(file): return {result}", {"another": "another"})
    with pytest.raises(spanfold.SpanfoldError, match=f"the reader 'another'.*{cause}"):
        spanfold.read(written(site, TICKS), format="another")


def test_a_plugin_gets_large_json_that_shows_no_sign_of_being_a_trace(site):
    code = (
        "import json, spanfold\n"
        "def recognise(head): return head.startswith(b'{\"laps\"')\n"
        "def read(file):\n"
        "    builder = spanfold.Builder('laps')\n"
        "    builder.total('laps', sum(json.load(file)['laps']))\n"
        "    return builder.build()\n"
    )
    install(site, "another", code, {"another": "another"})
    profile = spanfold.read(written(site, b'{"laps": [' + b"1, " * 200_000 + b"1]}"))
    assert profile.table["duration_ns"].to_pylist() == [200_001]


def test_a_plugins_warning_is_counted_and_refused_in_strict_mode(site):
    code = """import spanfold
def recognise(head): return False
def read(file):
    builder = spanfold.Builder("another")
    for number, _ in enumerate(file, 1):
        builder.warning("odd-line", "skipped", place=f"line {number}")
    return builder.build()
"""
    install(site, "another", code, {"another": "another"})
    with pytest.warns(spanfold.SpanfoldWarning, match=r"line 1: skipped \(3 times") as caught:
        spanfold.read(written(site, TICKS), format="another")
    assert len(caught) == 1
    with pytest.raises(spanfold.SpanfoldError, match="strict"):
        spanfold.read(written(site, TICKS), format="another", strict=True)


@pytest.mark.parametrize("format", [None, "xplane"])
def test_a_plugin_keeps_a_format_that_was_built_in_later(site, format):
    code = """import spanfold
def recognise(head): return b"/host:" in head
def read(file): return spanfold.Builder("mine").build()
"""
    install(site, "another", code, {"xplane": "another"})
    [recording] = (FIXTURES / "xplane").rglob("*.pb*")
    assert spanfold.read(recording, format=format).header.sources[0].producer == "mine"
