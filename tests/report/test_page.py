"""The report as a file: what it holds, how large it gets, and what it refuses."""

import base64
import gzip
import json
import random
import re
import zlib

import pytest

import spanfold
from spanfold.analysis import catalog
from spanfold.cli.main import main
from tests.dataset.runs import night, put
from tests.support import FIXTURES, cli, shared
from tests.traces import kernel, launch, span

KT = FIXTURES / "kt/lora.json"


def data_of(path):
    packed = re.search(r'id="packed-data">([^<]*)<', path.read_text("utf-8"))[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def columns_of(table):
    """The values of each column, and the names."""
    return table["values"] | {"name": table["columns"][0]["names"]}


def report(tmp_path, builder):
    spanfold.write_report(builder.build(), tmp_path / "r.html")
    return data_of(tmp_path / "r.html")["profiles"][0]


def test_the_command_writes_the_same_bytes_each_time(tmp_path):
    assert cli("report", KT, "-o", tmp_path / "a.html").returncode == 0
    assert main(["report", str(KT), "-o", str(tmp_path / "b.html")]) == 0
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
    assert data_of(tmp_path / "a.html")["titles"] == ["lora.json"]


def printed(capsys, *arguments):
    """The terminal's lines, with single spaces."""
    main([*map(str, arguments), "--limit", "0"])
    return {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}


def lines_of(table):
    columns = (each.get("names") or each.get("figures") or [] for each in table["columns"])
    return {" ".join(" ".join(row).split()) for row in zip(*columns, strict=True)}


@pytest.mark.parametrize("name", ["gpu/train", "kt/lora.json", "ggml/bench/b9222.json"])
def test_every_table_that_has_rows_is_there_with_the_terminals_words(name, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    spanfold.read(FIXTURES / name).write(stored := tmp_path / "stored.parquet")
    assert main(["report", str(stored), "-o", str(tmp_path / "r.html")]) == 0
    [profile] = data_of(tmp_path / "r.html")["profiles"]
    answers = {each["by"]: each for each in profile["answers"]}
    for by in catalog.TABLES:
        terminal = printed(capsys, "summary", stored, "--by", by)
        assert (by in answers) == bool(terminal)
        if answer := answers.get(by):
            words = [answer["title"], *answer["findings"]["texts"], *answer["notes"]["texts"]]
            assert lines_of(answer["table"]) | {" ".join(each.split()) for each in words} <= terminal
    assert lines_of(profile["sections"][0]["tables"]["op"]) <= printed(
        capsys, "summary", stored, "--by", "op"
    )


def test_the_changes_are_the_terminals(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    sides = [str(FIXTURES / f"gpu/train/rank{rank}.json.gz") for rank in (0, 1)]
    assert main(["report", *sides, "-o", str(tmp_path / "r.html")]) == 0
    found = data_of(tmp_path / "r.html")["differences"]
    assert lines_of(found["cases"]) | lines_of(found["devices"]["table"]) <= printed(capsys, "diff", *sides)
    answers = {each["by"]: each for each in found["answers"]}
    assert list(answers) == [by for by in catalog.DIFF if by in catalog.TABLES]
    assert lines_of(answers["idle"]) <= printed(capsys, "diff", *sides, "--by", "idle")


def test_runs_are_in_the_order_of_the_label_given_or_else_of_recording(tmp_path, capsys):
    runs = [
        spanfold.read(put(tmp_path / f"n{at}.json", night(at, 300 + 100 * at)), labels={"size": size})
        for at, size in ((2, 9), (0, 10), (1, 9))
    ]
    spanfold.merge(runs).write(tmp_path / "all.parquet")
    command = ["report", str(tmp_path / "all.parquet"), "-o", str(tmp_path / "r.html")]
    for options, steps_ms in (([], [1.0, 1.1, 1.2]), (["--over", "size"], [1.1, 1.2, 1.0])):
        assert main([*command, *options]) == 0
        [profile] = data_of(tmp_path / "r.html")["profiles"]
        assert columns_of(profile["history"]["series"][0])["amount"] == pytest.approx(
            [ms * 1e6 for ms in steps_ms]
        )
    assert main([*command, "--over", "commit"]) == 2
    assert "no run has a label or fact 'commit'" in capsys.readouterr().err


def test_bases_and_units_have_sections_of_their_own(tmp_path):
    builder = spanfold.Builder("mine")
    builder.total("host", 700)
    builder.total("npu", 50, basis="device", cycles=9000)
    found = {
        each["title"]: each["flame"]["values"]["total"] for each in report(tmp_path, builder)["sections"]
    }
    assert found == {"Wall time": [700], "Device time": [50], "Device cycles": [9000]}


def test_kernels_are_drawn_under_their_operators(tmp_path):
    builder = spanfold.Builder("mine")
    for at, (op, length) in enumerate([("mm", 30), ("bmm", 20), ("mm", 40), (None, 5)]):
        launch = op and builder.span(op, at * 100, 10, role="operator")
        builder.span("gemm", at * 100 + 20, length, launch=launch, role="kernel", process="GPU 0")
    flame = columns_of(report(tmp_path, builder)["sections"][0]["flame"])
    assert list(zip(flame["name"], flame["total"], flame["parent_id"], strict=True)) == [
        *(("mm", 70, None), ("gemm", 70, 0), ("bmm", 20, None), ("gemm", 20, 2), ("gemm", 5, None))
    ]


def test_a_real_trace_keeps_all_of_its_device_time(tmp_path):
    trace = shared("formats/kineto/traces/qwen-h100.json.gz")
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    ns = sum(round(e["dur"] * 1000) for e in events if e.get("cat") in ("kernel", "gpu_memset", "gpu_memcpy"))
    assert main(["report", str(trace), "-o", str(tmp_path / "r.html")]) == 0
    flame = data_of(tmp_path / "r.html")["profiles"][0]["sections"][0]["flame"]["values"]
    assert (
        sum(total for total, up in zip(flame["total"], flame["parent_id"], strict=True) if up is None) == ns
    )


def test_names_that_do_not_compress_are_pruned_to_fit_and_counted(tmp_path):
    builder, chance = spanfold.Builder("mine"), random.Random(1)
    for length in range(1, 3001):
        builder.total(chance.randbytes(400).hex(), length)
    (section,) = report(tmp_path, builder)["sections"]
    assert (tmp_path / "r.html").stat().st_size < 5_000_000
    for part in (section["flame"], section["tables"]["name"]):
        assert part["omitted"] > 0
        assert part["values"]["total"] == list(range(3000, part["omitted"], -1))


def test_a_tree_thousands_deep_keeps_its_top(tmp_path):
    builder = spanfold.Builder("mine")
    for depth in range(5000):
        builder.span("f", depth, 10_000 - 2 * depth)
    flame = report(tmp_path, builder)["sections"][0]["flame"]
    assert len(flame["values"]["id"]) + flame["omitted"] == 5000
    assert flame["values"]["parent_id"] == [None, *flame["values"]["id"][:-1]]


def test_an_input_is_never_replaced(tmp_path, capsys):
    source = tmp_path / "stats.html"
    source.write_bytes(KT.read_bytes())
    assert main(["report", str(KT), str(source), "-o", str(source)]) == 2
    assert "this is also an input" in capsys.readouterr().err
    with pytest.raises(spanfold.SpanfoldError, match="also an input"):
        spanfold.write_report(spanfold.read(KT), source, new=spanfold.read(source))
    assert source.read_bytes() == KT.read_bytes()


def test_a_failure_leaves_the_old_file(tmp_path):
    (old := tmp_path / "r.html").write_text("old")
    with pytest.raises(spanfold.SpanfoldError, match="nothing to compare"):
        spanfold.write_report(spanfold.read(KT), old, new=spanfold.Builder("mine").build())
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("r.html", "old")]


def test_an_output_that_is_no_web_page_is_refused(tmp_path, capsys):
    assert main(["report", str(KT), "-o", str(tmp_path / "new.json")]) == 2
    assert "ends in .html" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_findings_name_each_input_with_the_options_given(tmp_path):
    for name, steps in (("a b.json", 3), ("c.json", 4)):
        events = [span("iteration", 100 * step, 100) for step in range(steps)]
        events += [launch("go", 100 * step + 1, 1, step + 1) for step in range(steps)]
        events += [kernel("k", 100 * step + 5, 10, step + 1) for step in range(steps)]
        (tmp_path / name).write_text(json.dumps(events))
    scope = ["--steps", "1-", "--step-span", "iteration"]
    assert cli("report", *scope, "a b.json", "c.json", "-o", "r.html", cwd=tmp_path).returncode == 0
    base, new = data_of(tmp_path / "r.html")["profiles"]
    assert base["findings"][0][1] == f"spanfold summary 'a b.json' {' '.join(scope)} --by idle"
    assert new["findings"][0][1].startswith("spanfold summary c.json --steps")
    steps = [each["table"] for side in (base, new) for each in side["answers"] if each["by"] == "step"]
    assert [each["values"]["step"] for each in steps] == [[1, 2], [1, 2, 3]]


def test_names_that_share_all_but_a_folder_keep_it(tmp_path):
    builder = spanfold.Builder("mine")
    for folder in ("torch", "numpy"):
        builder.total(f"{'deep/' * 30}{folder}/core.py(12): forward", 5)
    spanfold.write_report(builder.build(), tmp_path / "r.html")
    first, second = data_of(tmp_path / "r.html")["labels"]
    assert all(one != other for one, other in zip(first, second, strict=True))


def test_a_name_of_absurd_length_is_cut_and_says_so(tmp_path):
    builder = spanfold.Builder("mine")
    builder.total(random.Random(1).randbytes(150_000).hex(), 5)
    (name,) = columns_of(report(tmp_path, builder)["sections"][0]["tables"]["name"])["name"]
    kept, _, rest = name.partition("… ")
    assert rest == f"({300_000 - len(kept):,} more characters)"


def test_a_capture_gives_replayed_kernels_their_operators(tmp_path, capsys):
    replay, capture = (shared(f"formats/graphs/samples/vllm-decode{end}.json.gz") for end in ("", "-capture"))
    operators = []
    for options in ([], ["--capture", str(capture)]):
        assert main(["report", str(replay), *options, "-o", str(tmp_path / "r.html")]) == 0
        (profile,) = data_of(tmp_path / "r.html")["profiles"]
        for said in (str(profile["warnings"]), capsys.readouterr().err):
            assert ("only in the trace of their capture" in said) == (not options)
        operators.append(profile["sections"][0]["flame"]["values"]["role"][0])
    assert operators == ["kernel", "operator"]
