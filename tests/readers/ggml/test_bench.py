import csv
import io
import json

import pytest

from spanfold.errors import SpanfoldError
from tests.readers.ggml.rows import MS, fixture, values
from tests.support import shared

SWEEP = """\
|    PP |     TG |   N_KV |   T_PP s | S_PP t/s |   T_TG s | S_TG t/s |
|-------|--------|--------|----------|----------|----------|----------|
|   256 |     64 |      0 |    0.550 |   465.51 |    1.155 |    55.41 |
|   256 |     64 |    256 |    0.002 | 160000.00 |    2.000 |    32.00 |
"""
TABLE = """\
| model | size | params | backend | ngl | test | t/s |
| --- | ---: | ---: | --- | --: | ---: | ---: |
| small Q4_0 | 0.50 GiB | 1.00 B | CUDA | 99 | pp 512 | 1024.00 ± 1.00 |
| large Q4_0 | 4.00 GiB | 8.00 B | CUDA | 99 | pp 512 | 256.00 ± 1.00 |
| large Q4_0 | 4.00 GiB | 8.00 B | CUDA | 99 | tg32@pp64 | 16.00 ± 1.00 |
"""


def figures(rows):
    return [(row.name, row.tokens, row.duration_ns) for row in rows.where(counted=True)]


@pytest.mark.parametrize("name", ["b9222.json", "b6191.jsonl"])
def test_each_repetition_of_the_json_is_a_step(read, name):
    text = fixture(f"bench/{name}")
    prompt, generation = json.loads(text) if name.endswith("json") else map(json.loads, text.splitlines())
    rows = read(text)
    assert figures(rows) == [
        *(("prefill pp32", 32, time) for time in prompt["samples_ns"]),
        *(("decode tg8", 8, time) for time in generation["samples_ns"]),
    ]
    assert (values(rows, "step"), rows.warnings) == (list(range(6)), {})
    metadata = json.loads(rows.source.metadata)
    assert (metadata["model"], metadata["threads"]) == (prompt["model_type"], 1)


@pytest.mark.parametrize("options", [{}, {"indent": 1}, {"indent": 1, "sort_keys": True}])
def test_json_that_another_tool_wrote_again(read, options):
    text = fixture("bench/b9222.json")
    assert figures(read(json.dumps(json.loads(text), **options))) == figures(read(text))


def test_json_with_the_log_mixed_in(read):
    text = fixture("bench/b9222.json")
    mixed = "loading\n" + text.replace("  },", "  }" + fixture("bench/timers-off.log") + ",")
    assert figures(read(mixed)) == figures(read(text))


@pytest.mark.parametrize("separator", ",;\t")
def test_the_csv_has_means(read, separator):
    prompt, generation = table = list(csv.DictReader(io.StringIO(fixture("bench/b9222.csv"))))
    lines = [list(prompt), *(row.values() for row in table)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(lines)
    assert figures(read(text.getvalue())) == [
        ("prefill pp32", 32, int(prompt["avg_ns"])),
        ("decode tg8", 8, int(generation["avg_ns"])),
    ]


def test_the_table_has_rates(read):
    text = fixture("bench/depths.md")
    rates = [float(line.split("|")[-2].split()[0]) for line in text.splitlines() if "±" in line]
    rows = read(text)
    assert values(rows, "name") == [
        f"{test}{depth}"
        for depth in ("", " @ d16")
        for test in ("prefill pp32", "decode tg8", "mixed pp16+tg4")
    ]
    assert [row.tokens * 1e9 / row.duration_ns for row in rows] == pytest.approx(rates)


def test_a_test_is_named_by_the_settings_that_vary(read):
    assert values(read(fixture("bench/flash-attention.md")), "name") == [
        f"{test} fa={on}" for on in "01" for test in ("prefill pp32", "decode tg8")
    ]
    assert figures(read(TABLE)) == [
        ("prefill pp512 model=small Q4_0", 512, 500 * MS),
        ("prefill pp512 model=large Q4_0", 512, 2000 * MS),
        ("decode tg32 @ d64 model=large Q4_0", 32, 2000 * MS),
    ]


def test_a_short_time_is_taken_from_its_rate(read):
    assert figures(read(SWEEP)) == [
        ("prefill pp256", 256, 550 * MS),
        ("decode tg64", 64, 1155 * MS),
        ("prefill pp256 @ d256", 256, 1_600_000),
        ("decode tg64 @ d256", 64, 2000 * MS),
    ]


def test_a_batch_has_the_tokens_of_all_its_sequences_and_restates_the_run_summary(read):
    rows = read(fixture("bench/batched.log"))
    assert values(rows.where(counted=True), "tokens") == [16, 8, 32, 16, 32, 8, 64, 16]
    assert (rows.one("run").relation, rows.warnings) == ("overlap", {})


def test_a_shared_prompt_is_counted_once(read):
    text = fixture("bench/batched-shared.jsonl")
    printed = json.loads(text)
    assert figures(read(text)) == [
        ("prefill pp16 B=2", 16, round(printed["t_pp"] * 1e9)),
        ("decode tg8 @ d16 B=2", 16, round(printed["t_tg"] * 1e9)),
    ]


@pytest.mark.parametrize("table", [TABLE, SWEEP], ids=["llama-bench", "sweep"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.split("\n", 2)[2],
        lambda text: "".join(f"bench-1  | {line}\n" for line in text.splitlines()),
        lambda text: "".join(line.strip("|").replace("|", "\t") + "\n" for line in text.splitlines()),
        lambda text: text.replace("|\n", "|\nload: 3 | 4 layers\n").encode("cp1252"),
    ],
    ids=["no heading", "prefix", "tabs", "noise"],
)
def test_tables_as_people_paste_them(read, table, change):
    rows = read(change(table))
    assert (figures(rows), rows.warnings) == (figures(read(table)), {})


@pytest.mark.parametrize(
    "text", [TABLE[:-12], TABLE.replace("16.00", "0.00"), SWEEP.replace("32.00", "33.00")]
)
def test_a_damaged_row_is_counted(read, text):
    rows = read(text)
    assert (len(rows), rows.warnings) == (2, {"bench-damaged": 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace(" test |", ""), "llama-bench's table, but it has no column 'test'"),
        (SWEEP.replace("N_KV", ""), "llama-sweep-bench's table, but it has no column 'n_kv'"),
        (
            fixture("bench/b9222.csv").replace("avg_ns", "x"),
            "llama-bench's CSV, but it has no column 'avg_ns'",
        ),
    ],
    ids=range(3),
)
def test_a_missing_column_is_named(read, text, message):
    with pytest.raises(SpanfoldError, match=message):
        read(text)


def test_a_spreadsheets_totals_and_decimals(read):
    rows = read("model_type,n_prompt,n_gen,avg_ns,avg_ts\nm,8.0,0.0,4000.0,2e6\n,8,0,4000,2e6\n")
    assert (figures(rows), rows.warnings) == ([("prefill pp8", 8, 4000)], {"bench-damaged": 1})


def test_a_heading_alone_is_refused(read):
    with pytest.raises(SpanfoldError, match="a heading and no rows"):
        read(TABLE.partition("| small")[0])


@pytest.mark.parametrize(
    "rate", ["2,048.00 ± 0.30", "2,048 ± 0.30", "2.048,00 ± 0,30", "2.048 ± 0,30", "2 048.00", "2048,00"]
)
@pytest.mark.parametrize("bar", ["|", ""])
def test_a_rate_with_thousands_separators(read, rate, bar):
    rows = read(
        f"{bar} model | test | t/s {bar}\n{bar} --- | --- | --- {bar}\n{bar} m | pp512 | {rate} {bar}\n"
    )
    assert (rows.one("prefill pp512").duration_ns, rows.warnings) == (250_000_000, {})


def test_a_rate_that_could_be_either_is_refused(read):
    with pytest.raises(SpanfoldError, match="'2,048' could be thousands or a fraction"):
        read("| model | test | t/s |\n| m | pp512 | 2,048 |\n")


def test_another_table_below_is_left_alone(read):
    rows = read(shared("formats/misread/sweep-then-other-table.md").read_bytes())
    assert (sum(row.duration_ns for row in rows), rows.warnings) == (3 * 10**9, {})
