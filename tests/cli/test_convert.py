import gzip
import json
import os
import re
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.cli.main import main
from tests.support import FIXTURES, cli
from tests.traces import kernel, launch, span

EXAMPLE = FIXTURES / "tiny-transformer.json.gz"
NAMES = ("t.pftrace", "t.parquet", "t.json", "t.json.gz", "t.json.zst", "t.arrow", "t.spanfold")


def test_a_pipe_gives_the_same_bytes_as_a_file(tmp_path):
    for folder, source, piped in (("a", EXAMPLE, b""), ("b", "-", gzip.decompress(EXAMPLE.read_bytes()))):
        (tmp_path / folder).mkdir()
        outputs = [part for name in NAMES for part in ("-o", tmp_path / folder / name)]
        result = cli("convert", source, *outputs, input=piped, encoding=None)
        assert (result.returncode, result.stdout) == (0, b"")
    assert all((tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes() for name in NAMES)
    result = cli(
        "convert",
        "-",
        "-o",
        "-",
        "--to",
        "chrome",
        input=(tmp_path / "a/t.parquet").read_bytes(),
        encoding=None,
    )
    assert result.stdout == (tmp_path / "a/t.json").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.json", "-o", "out.parquet"], "missing.json: cannot read it"),
        (["in.json", "-o", "out.parquet", "-o", "out.txt"], "out.txt: the suffix names no output format"),
        (["in.json", "-o", "out.parquet", "-o", "in.json/out.json"], "in.json/out.json: cannot write it"),
        (["in.json", "-o", "./in.json"], "also an input"),
        (["in.json", "-o", "link.json"], "also an input"),
        (["in.json", "-o", "out.json", "--from", "pprof"], "unknown input format"),
        (["in.json", "-o", "out.json", "--strict"], "`dur` is negative"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    text = json.dumps([span("a", 1, -1 if "--strict" in arguments else 1)])
    (tmp_path / "in.json").write_text(text)
    os.link("in.json", "link.json")
    assert main(["convert", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and cause in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.json", "link.json"]
    assert (tmp_path / "in.json").read_text() == text


def test_python_does_not_write_over_its_input_either(tmp_path):
    (tmp_path / "in.json").write_text(json.dumps([span("a", 1, 1)]))
    with pytest.raises(spanfold.SpanfoldError, match="also an input"):
        spanfold.read(tmp_path / "in.json").write(tmp_path / "in.json")


def test_info_counts_unlinked_kernels_and_passes_no_escapes(tmp_path, capsys):
    events = [launch("call", 1, 1, 5, tid="\x1b[2Jmain"), kernel("a", 3, 1, 5), kernel("\x1b]0;b", 5, -1, 6)]
    (tmp_path / "in.json").write_text(json.dumps(events))
    assert main(["info", str(tmp_path / "in.json")]) == 0
    out, err = capsys.readouterr()
    assert re.search(r"^records +3 span$", out, re.MULTILINE)
    assert "kernel: 1 of 2 linked, 1 with no recorded launch" in out
    assert err.startswith("warning: ") and "\x1b" not in out + err and r"\x1b[2Jmain" in out


def test_importing_and_reading_load_no_runtime():
    script = "import spanfold, sys; spanfold.read(sys.argv[1]);"
    script += "print({'torch', 'llama_cpp', 'kt_kernel'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, EXAMPLE], text=True).strip() == "set()"


@pytest.mark.parametrize("recording", ["tiny-transformer.json.gz", "kt/lora.json", "gpu/torch.pftrace.gz"])
def test_a_recording_is_replaced_only_by_force(tmp_path, capsys, recording):
    content, out = (FIXTURES / recording).read_bytes(), tmp_path / os.path.basename(recording)  # noqa: PTH119
    out.write_bytes(content)
    assert main(["convert", "-o", str(out), str(EXAMPLE)]) == 2
    assert "--force" in capsys.readouterr().err
    assert out.read_bytes() == content
    assert main(["convert", "-o", str(out), str(EXAMPLE), "--force"]) == 0
    assert out.read_bytes() != content


def test_a_recording_that_is_not_read_is_not_replaced_either(tmp_path):
    (out := tmp_path / "et.json").write_text('{"schema": "1.0.1", "pid": 7, "nodes": []}')
    assert main(["convert", "-o", str(out), str(EXAMPLE)]) == 2
    assert json.loads(out.read_text())["pid"] == 7


@pytest.mark.skipif(sys.platform == "win32", reason="needs permission bits")
@pytest.mark.parametrize("source", [EXAMPLE, FIXTURES / "kt/lora.json", FIXTURES / "gpu/train"])
def test_earlier_outputs_are_replaced_and_keep_their_permissions(tmp_path, source):
    outputs = [tmp_path / name for name in (*NAMES, "t.pb.gz", "t.folded")]
    command = ["convert", str(source), *(f"--output={each}" for each in outputs)]
    assert main(command) == 0
    for each in outputs:
        each.chmod(0o600)
    assert main(command) == 0
    assert {each.stat().st_mode & 0o777 for each in outputs} == {0o600}


def test_another_tools_table_is_not_replaced(tmp_path):
    pq.write_table(spanfold.read(EXAMPLE).table.replace_schema_metadata(), out := tmp_path / "t.parquet")
    assert main(["convert", str(EXAMPLE), "-o", str(out)]) == 2
