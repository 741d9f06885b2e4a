import csv
import json
import re

import pytest

import spanfold
from spanfold.cli.main import main
from tests.support import FIXTURES
from tests.traces import read_quietly

BENCH = FIXTURES / "ggml" / "bench"


def sweep(path):
    return spanfold.summary(read_quietly(path), "benchmark").to_pylist()


def rates(path):
    return sorted((row["tokens_per_s"], row["stddev"]) for row in sweep(path))


def markdown(folder, heading, rows, name="sweep.md"):
    lines = [f"| model | size | {heading} | test | t/s |", *(f"| {row} |" for row in rows)]
    (folder / name).write_text("\n".join(lines), "utf-8")
    return folder / name


@pytest.mark.parametrize(
    ("name", "parse"),
    [("b9222.json", json.load), ("b9222.csv", csv.DictReader), ("b6191.jsonl", lambda f: map(json.loads, f))],
)
def test_the_figures_are_llama_benchs_own(name, parse):
    with (BENCH / name).open() as file:
        expected = sorted((float(row["avg_ts"]), float(row["stddev_ts"])) for row in parse(file))
    assert rates(BENCH / name) == expected


@pytest.mark.parametrize("name", ["b9222.md", "depths.md", "flash-attention.md"])
def test_the_figures_are_those_of_the_markdown_table(name):
    printed = re.findall(r"(\w[\w+@ ]*\d) \| +([\d.]+) ± ([\d.]+)", (BENCH / name).read_text("utf-8"))
    found = [(row["name"], row["tokens_per_s"], row["stddev"]) for row in sweep(BENCH / name)]
    assert sorted(found) == sorted((test, float(mean), float(spread)) for test, mean, spread in printed)


@pytest.mark.parametrize("cell", ["2,048.00 ± 1,000.50", "2.048,00 ± 1.000,50", "2,048 +/- 1000.5"])
def test_rates_as_people_write_them(tmp_path, cell):
    assert rates(markdown(tmp_path, "ngl", [f"m | 1 GiB | 99 | pp512 | {cell}"])) == [(2048, 1000.5)]


def test_each_setting_that_varies_has_a_column_and_each_test_a_best(tmp_path):
    rows = [
        "q4 | 1 GiB | 99 | 256 | 256 | pp512 | 100.00 ± 1.00",
        "q4 | 1 GiB | 99 | 256 | 256 | tg128 | 20.00 ± 1.00",
        "q8 | 2 GiB | 99 | 512 | 512 | pp512 | 150.00 ± 1.00",
        "q8 | 2 GiB | 99 | 512 | 512 | tg128 | 10.00 ± 1.00",
    ]
    found = sweep(markdown(tmp_path, "ngl | n_batch | n_ubatch", rows))
    assert list(found[0])[:5] == ["name", "model", "n_batch", "n_ubatch", "tokens_per_s"]
    assert [(row["name"], row["model"]) for row in found if row["best"]] == [("pp512", "q8"), ("tg128", "q4")]


def test_a_setting_may_vary_between_files(tmp_path):
    for threads in (4, 8):
        markdown(
            tmp_path, "threads", [f"m | 1 GiB | {threads} | tg128 | {threads}.00 ± 0.10"], f"{threads}.md"
        )
    assert {row["threads"]: row["best"] for row in sweep(tmp_path)} == {"4": False, "8": True}


def test_a_plain_summary_shows_it_in_place_of_the_tree(capsys):
    assert main(["summary", str(BENCH / "flash-attention.md")]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"^pp32 +1 +11,043.31 +9,189.88 +\*$", printed, re.MULTILINE)
    assert "pp32 is fastest with fa=1, 71.9% over the next, which is within their spread." in printed
    assert "Wall time" not in printed
    assert "depth" in spanfold.summary(read_quietly(BENCH / "flash-attention.md")).column_names


def test_another_profile_is_told_what_to_give(capsys):
    assert main(["summary", str(BENCH / "chat.json"), "--by", "benchmark"]) == 2
    assert "llama-bench -o json" in capsys.readouterr().err
