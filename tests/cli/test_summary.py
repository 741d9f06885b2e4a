import csv
import io
import json

import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.support.shorten import shorten, shorten_all
from tests.analysis.summary.traces import span, training_step, write
from tests.support import FIXTURES, cli


def run(capsys, *arguments):
    return main(list(map(str, arguments))), *capsys.readouterr()


def test_devices_come_first_and_then_each_basis(tmp_path):
    lines = cli("summary", write(tmp_path / "t.json", training_step())).stdout.splitlines()
    (device,) = (line for line in lines if "40.0%" in line)
    assert device.split()[-12:] == "80.00 µs 40.0% 120.00 µs 60.0% 50.00 µs 25.0% 20.00 µs 10.0%".split()  # noqa: SIM905
    headings = [line.partition(",")[0] for line in lines if " time: " in line]
    assert headings == ["Device time: 95.00 µs", "Wall time: 200.00 µs"]


@pytest.mark.parametrize("by", [[], ["--by", "op"], ["--by", "group"], ["--by", "category"]])
@pytest.mark.parametrize(
    "fixture", ["kt/lora.json", "ggml/hexagon.log", "qnn/viewer.csv", "estimate/predicted.csv"]
)
def test_tables_fit_a_narrow_terminal(capsys, monkeypatch, fixture, by):
    monkeypatch.setenv("COLUMNS", "80")
    code, out, _ = run(capsys, "summary", FIXTURES / fixture, *by)
    assert code == 0
    assert all(len(line) <= 80 for line in out.splitlines() if not line.startswith("Not added"))


def test_names_stay_text(tmp_path, capsys):
    name = "=SUM(A1)\x1b[2J"
    path = write(tmp_path / "t.json", [span("cpu_op", name, 0, 5)])
    assert "\x1b" not in run(capsys, "summary", path)[1]
    (row,) = csv.DictReader(io.StringIO(run(capsys, "summary", path, "--format", "csv")[1]))
    assert (row["name"], row["total"]) == ("'=SUM(A1)\\x1b[2J", "5000")
    assert json.loads(run(capsys, "summary", path, "--format", "json")[1])[0]["name"] == name


def test_redirected_csv_is_utf8_in_any_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    path = write(tmp_path / "t.json", [span("cpu_op", "注意力 é", 0, 5)])
    (row,) = csv.DictReader(io.StringIO(cli("summary", path, "--format", "csv").stdout))
    assert row["name"] == "注意力 é"


def test_rows_past_the_limit_are_counted(tmp_path, capsys):
    path = write(tmp_path / "t.json", [span("cpu_op", f"op{n}", 10 * n, 5) for n in range(10)])
    assert "… 7 more (70.0%)" in run(capsys, "summary", path, "--by", "name", "--limit", 3)[1]


def test_a_profile_without_layers_says_what_to_do(tmp_path, capsys):
    code, out, err = run(capsys, "summary", write(tmp_path / "t.json", training_step()), "--by", "layer")
    assert (code, out, "--layer-token" in err) == (2, "", True)


def test_a_long_kernel_keeps_its_functor():
    name = (
        "void at::native::elementwise_kernel<128, 4, at::native::gpu_kernel_impl<at::native::BinaryFunctor<"
        "float, at::native::MulFunctor<float> > >(at::TensorIteratorBase&)::{lambda(int)#1}>(int)"
    )
    assert shorten(name, 40) == "elementwise_kernel<…MulFunctor>"
    assert all(len(shorten(name, width)) <= width for width in range(24, 200))


@pytest.mark.parametrize("width", [24, 40, 70])
def test_shortened_names_keep_the_part_that_differs(width):
    kernel = "void cutlass::Kernel<gemm::Universal<{0}, {1}, {0}, {2}, {0}>>(Params)"
    parts = [("bf16", "rowmajor"), ("bf16", "colmajor"), ("fp8", "rowmajor"), ("fp8", "colmajor")]
    names = [kernel.format("Shape<128, 128, 64>, " * 9, *each) for each in parts] + ["short"]
    short = shorten_all(names, width)
    assert len(set(short.values())) == len(names) and max(map(len, short.values())) <= width
    assert all(layout[:3] in short[name] for name, (_, layout) in zip(names, parts, strict=False))
    assert short["short"] == "short"


def test_help_lists_the_options_of_one_producer_last(capsys):
    common, special = run(capsys, "summary", "--help")[1].split("Options for one producer")
    assert "--steps" in common and "--cumulative" in special and "--cumulative" not in common


def test_a_section_that_names_nothing_is_one_line(capsys):
    out = run(capsys, "summary", FIXTURES / "qnn/layers.json", "--by", "op")[1]
    assert out.splitlines()[-1].startswith("Wall time by op: 750.00 µs") and "(no operator)" not in out


def test_info_names_the_model(tmp_path, capsys):
    builder = spanfold.Builder("mine", metadata={"model": "tiny.gguf", "threads": 3})
    builder.total("a", 1)
    builder.build().write(tmp_path / "t.parquet")
    assert "model     tiny.gguf\nsettings  threads=3\n" in run(capsys, "info", tmp_path / "t.parquet")[1]


def test_vllm_layouts_warn_without_a_device(capsys):
    code, _, err = run(capsys, "summary", FIXTURES / "tiny-transformer.json.gz", "--format", "vllm-csv")
    assert (code, "no device work" in err) == (0, True)


@pytest.mark.parametrize(
    ("gemm", "limit", "code"), [(59, "20%", 0), (60, "20%", 1), (10, "0%", 0), (59, "0.2", 2)]
)
def test_diff_is_a_gate(tmp_path, capsys, gemm, limit, code):
    base, new = write(tmp_path / "a.json", training_step()), write(tmp_path / "b.json", training_step(gemm))
    found, _, err = run(capsys, "diff", base, new, "--fail-over", limit, "--gate", "sums")
    assert (found, "device time grew by 21.1%" in err) == (code, code == 1)


def test_a_trace_that_was_cut_short_says_so_wherever_it_is_judged(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.json").write_text('[{"ph":"X","name":"a","pid":1,"tid":1,"ts":5,"dur":2},{"ph":"X","na')
    for command in (
        "convert t.json -o t.parquet",
        "validate t.json",
        "summary t.parquet",
        "convert t.parquet -o t.pftrace",
        "report t.parquet -o t.html",
        "diff t.parquet t.parquet",
    ):
        assert main(command.split()) == 0
        assert "cut short" in capsys.readouterr().err


def test_growth_from_nothing_fails_the_gate(tmp_path, capsys):
    for name, value in (("base", 0), ("new", 100)):
        (tmp_path / f"{name}.csv").write_text(f"path,value,unit,basis\na,{value},us,measured\n")
    assert main(["diff", str(tmp_path / "base.csv"), str(tmp_path / "new.csv"), "--fail-over", "5%"]) == 1
    assert "grew from 0" in capsys.readouterr().err


def test_layers_are_refused_where_there_are_none(capsys):
    trace = str(FIXTURES / "tiny-transformer.json.gz")
    assert main(["diff", trace, trace, "--by", "layer"]) == 2
    assert "give the text before it with --layer-token" in capsys.readouterr().err
    assert main(["summary", trace, "--by", "layer", "--layer-token", "zzz"]) == 2
    assert "no name has a number after 'zzz'" in capsys.readouterr().err
