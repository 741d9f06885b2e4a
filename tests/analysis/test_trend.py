"""Runs side by side, and the first run of a lasting slowdown."""

import csv
import io
import json
import runpy

import numpy as np
import pytest

import spanfold
from spanfold.analysis.change_points import levels
from spanfold.analysis.label_order import in_order
from spanfold.cli.main import main
from tests.dataset.runs import night, put
from tests.support import ROOT, shared
from tests.traces import read_quietly

ERRORS = runpy.run_path(str(ROOT / "tools/trend_errors.py"))


def nights(folder, attention_us, label=str):
    """Each night's steps take 700 µs and its `attention_us`."""
    return [
        read_quietly(put(folder / f"n{at}.json", night(at, each)), labels={"night": label(at)})
        for at, each in enumerate(attention_us, 1)
    ]


def headline(profiles):
    return spanfold.trend(spanfold.merge(profiles), "night").schema.metadata[b"headline"].decode()


@pytest.mark.parametrize("name", [name for name in ERRORS["SCENARIOS"] if not name.startswith("5%")])
def test_errors_at_three_percent_of_noise(name):
    scenario = ERRORS["SCENARIOS"][name]
    assert ERRORS["errors"](ERRORS["ours"], scenario, 0.03, 200) <= (
        0.05 if len(scenario.shape) == 30 else 0.08
    )


@pytest.mark.parametrize(
    ("amounts", "rises"),
    [
        ([100] * 30, []),
        ([100] * 6 + [102] * 4, [6]),
        ([1000] * 15 + [1005] * 15, []),
        ([100] * 8 + [300] * 2, []),
        ([100] * 25 + [150, 100, 150, 100, 150], []),
        ([100] * 10 + [80] * 10, []),
        ([100] * 10 + [130] * 10 + [100] * 3, []),
        ([100] * 10 + [150] * 10 + [110] * 10, [10]),
        ([100] * 10 + [130] * 5 + [100] * 10 + [115] * 5, [25]),
        ([100] * 10 + [110] * 10 + [130] * 10, [10, 20]),
        ([100] * 19 + [200] + [115] * 10, [20]),
        ([100] * 20 + [115] * 8 + [100, 115], [20]),
    ],
)
def test_series_without_noise(amounts, rises):
    assert levels(np.array(amounts, float)).rises == rises


@pytest.mark.parametrize(
    "ordered",
    [
        "-1 0.05 0.5 2 10",
        "1.9 1.10 1.11",
        "v1.2 v1.10.0.dev3 v1.10.0rc2 v1.10.0rc10 v1.10 v1.10-5-g0abc v2.0.1",
        "2026-01-02T01:00+02:00 2026-01-01T23:30Z 2026-01-03",
        "b999 b4521 b10000",
        "night-2 night-10",
    ],
)
def test_natural_order(ordered):
    assert in_order(ordered.split()[::-1], "label") == ordered.split()


@pytest.mark.parametrize("given", ["f00dbab 3fa9c21 1234567 9e12345", "31/12/2026 01/01/2027", "main dev"])
def test_other_values_stay_in_the_order_of_recording(given):
    assert in_order(given.split(), "label") == given.split()


def test_the_command(tmp_path, capsys):
    stored = str(tmp_path / "all.parquet")
    hashes = nights(tmp_path, [300] * 6 + [500] * 4, lambda at: f"{at * 0x9E3779B % 16**7:07x}")
    spanfold.merge(hashes[::-1]).write(stored)
    assert main(["trend", stored, "--over", "night"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == (
        f"Slower since night={7 * 0x9E3779B % 16**7:07x} (run kineto 4): "
        "elapsed time per step grew by 20.0%, from 1.00 ms to 1.20 ms."
    )
    assert " ".join(lines[5].split()) == "attention device 300.00 µs 500.00 µs 200.00 µs"
    assert sum(line.endswith("▁▁▁▁▁▁████") for line in lines) == 2

    assert main(["trend", stored, "--over", "night", "--format", "csv"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    work = [int(row["amount"]) for row in rows if row["measure"] == "device work"]
    assert work == [900_000] * 6 + [1_100_000] * 4
    assert [row["run"] for row in rows if row["slowdown"]] == ["kineto 4"] * 2

    assert main(["trend", stored, "--over", "commit"]) == 2
    assert "no run has a label or fact 'commit'; they have run, producer" in capsys.readouterr().err


def test_repeats_of_one_noisy_night_are_no_change(tmp_path):
    repeated = nights(tmp_path, [300] * 7 + [600] * 3, lambda at: str(min(at, 8)))
    assert headline(repeated) == "No lasting slowdown in 10 runs."


def test_runs_that_are_incomplete_or_lack_the_label_are_not_judged(tmp_path):
    profiles = nights(tmp_path, [300] * 6)
    for at in (7, 8, 9):
        cut = put(tmp_path / f"cut{at}.json", night(at, 600)[:-300])
        profiles.append(read_quietly(cut, labels={"night": str(at)}))
    profiles.append(read_quietly(put(tmp_path / "bare.json", night(10, 600))))
    with pytest.warns(spanfold.SpanfoldWarning, match="left out 1 run with no label 'night'"):
        table = spanfold.trend(spanfold.merge(profiles), "night")
    assert table.schema.metadata[b"headline"] == b"No lasting slowdown in 6 runs."
    assert {row["label"] for row in table.to_pylist() if row["status"] == "incomplete"} == {"7", "8", "9"}


def test_too_few_runs(tmp_path):
    assert headline(nights(tmp_path, [300, 300, 600])).startswith(
        "No lasting slowdown can be told from 3 runs"
    )


def test_by_run(tmp_path, capsys):
    profile = spanfold.merge(nights(tmp_path, [300, 1300])[::-1])
    rows = spanfold.summary(profile, "run").to_pylist()
    assert [
        (json.loads(row["labels"]), row["device"], row["step_ns"], row["idle_share"]) for row in rows
    ] == [
        ({"night": "1"}, "H100", 1e6, 0.1),
        ({"night": "2"}, "H100", 2e6, 0.05),
    ]
    assert main(["summary", str(tmp_path)]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("Runs\n") and "Devices" not in shown


def test_two_quantisations_are_two_runs():
    rows = spanfold.summary(read_quietly(shared("formats/qnn/two-quantisations")), "run").to_pylist()
    assert {row["run"]: row["step_ns"] for row in rows} == {
        "llama.int8.json": 12.5e6,
        "llama.int16.json": 25e6,
    }


def test_benchmarks_that_a_label_names_are_followed_apart(tmp_path):
    """Pooled, the median of each night would be the middle benchmark's, which does not change."""
    runs = [
        read_quietly(
            put(
                tmp_path / f"{bench}{at}.json", night(at, attention_us + 140 * (bench == "bert" and at >= 6))
            ),
            labels={"night": str(at), "bench": bench},
        )
        for at in range(1, 11)
        for bench, attention_us in {"bert": 300, "gpt": 2000, "llama": 5000}.items()
    ]
    found = spanfold.trend(spanfold.merge(runs), "night").to_pylist()
    slower = [row for row in found if row["slowdown"] and row["measure"] == "elapsed"]
    assert [(row["label"], row["slowdown"]) for row in slower] == [("6", pytest.approx(0.14))]
    assert "bench=bert" in slower[0]["name"]
    assert "bench=bert" in spanfold.trend(spanfold.merge(runs), "night").schema.metadata[b"headline"].decode()
