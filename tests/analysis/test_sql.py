import csv
import gzip
import io
import json
import re
import subprocess
import sys
from collections import Counter

import duckdb
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.analysis.public import VIEWS
from spanfold.cli.main import main
from spanfold.support.figures import amount
from tests.support import FIXTURES, ROOT, shared

TRAIN = FIXTURES / "gpu/train"
PAGE = (ROOT / "docs/sql.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def train():
    return spanfold.read(TRAIN)


def run(capsys, query, *options):
    return main(["sql", str(TRAIN), query, *options]), *capsys.readouterr()


def test_work_is_the_traces_kernels_and_copies(train):
    expected = Counter()
    for rank, path in enumerate(sorted(TRAIN.iterdir())):
        for event in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]:
            if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
                expected[rank, event["name"]] += round(event["dur"] * 1000)
    rows = spanfold.sql(train, "select rank, name, sum(duration_ns) from work group by all").to_pylist()
    assert {(rank, name): ns for rank, name, ns in map(dict.values, rows)} == expected


@pytest.mark.parametrize("query", re.search(r"```sql\n(.*?);\n```", PAGE, re.DOTALL)[1].split(";\n"))
def test_the_documented_questions_have_answers(train, query):
    table = spanfold.sql(train, query)
    assert len(table) and table.column(table.num_columns - 1).null_count < len(table)


@pytest.mark.parametrize("view", VIEWS[1:])
def test_every_column_is_documented(train, view):
    section = PAGE.partition(f"**`{view}`**")[2].partition("\n**`")[0].partition("\n## ")[0]
    documented = {
        name for cell in re.findall(r"(?m)^\| (`.*?) \|", section) for name in re.findall(r"\w+", cell)
    }
    assert set(spanfold.sql(train, f"from {view}").column_names) == documented


@pytest.mark.parametrize(
    "query",
    [
        "from records order by source_id, id limit 50",
        "select r.name, to_json(r) from records r order by source_id, id limit 50",
        "select count(*) from (select distinct * exclude (id) from records)",
        "select max(columns('.*_ns')) from records",
        "select #7 from records order by 1 limit 5",
        "select count(*) from records a join records b on a.launch_id = b.id and a.source_id = b.source_id",
        "select sum(DURATION_NS) from RECORDS where args->>'stream' = '7'",
        "from (pivot (select kind, rank from records) on kind using count(*)) order by rank",
    ],
)
def test_records_answers_as_the_whole_table_does(train, query):
    connection = duckdb.connect()
    connection.register("records", train.table)
    assert [tuple(row.values()) for row in spanfold.sql(train, query).to_pylist()] == connection.sql(
        query
    ).fetchall()


def test_only_the_views_are_listed(train):
    assert set(spanfold.sql(train, "show tables")["name"].to_pylist()) == set(VIEWS)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("selec 1", "syntax error"),
        ("select nmae from records", "nmae"),
        ("from kernels", "kernels"),
        ("", "give one query"),
        ("select 1; select 2", "give one query"),
        ("select name::int from records", "onver"),
        ("install httpfs", "only"),
        ("load httpfs", "only"),
        ("set enable_external_access = true", "only"),
        ("copy records to 'out.csv'", "only"),
        ("create table kinds as pivot records on kind using count(*) group by role", "only"),
        ("from read_text('README.md')", "only"),
    ],
)
def test_a_bad_query_gets_one_line(capsys, query, cause):
    code, out, err = run(capsys, query)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err


def test_every_format_has_exact_numbers_and_text_stays_text(capsys):
    query = (
        "select sum(1700000000000000001) as n, '=1+1' as t, [1, 2] as l, date '2026-01-02' as n from range(2)"
    )
    [row] = json.loads(run(capsys, query, "--format", "json")[1])
    assert list(row.values()) == [3_400_000_000_000_000_002, "=1+1", [1, 2], "2026-01-02"]
    _, cells = csv.reader(io.StringIO(run(capsys, query, "--format", "csv")[1]))
    assert cells[:2] == ["3400000000000000002", "'=1+1"]
    assert "3400000000000000002" in run(capsys, query)[1]


def test_an_interval_is_written_as_in_iso_8601(capsys):
    query = "select interval '1 month 2 days 90.25 seconds' as i"
    assert json.loads(run(capsys, query, "--format", "json")[1]) == [{"i": "P1M2DT90.25S"}]
    assert run(capsys, query)[1].split() == ["i", "P1M2DT90.25S"]


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_a_time_keeps_its_nanoseconds(capsys, format):
    query = "select make_timestamp_ns(86400000000123) as time, [{'at': time}] as nested"
    assert main(["sql", str(FIXTURES / "tiny-transformer.json.gz"), query, "--format", format]) == 0
    assert capsys.readouterr().out.count("1970-01-02 00:00:00.000000123") == 2


def test_json_loses_no_column_whose_name_repeats(capsys):
    query = "select 1 as a, 2 as a, 3 as a_1, 1e300 as large"
    assert main(["sql", str(FIXTURES / "tiny-transformer.json.gz"), query, "--format", "json"]) == 0
    assert capsys.readouterr().out == '[{"a": 1, "a_2": 2, "a_1": 3, "large": 1e300}]\n'


def test_damage_is_reported_as_damage(tmp_path, capsys):
    path = tmp_path / "t.parquet"
    spanfold.read(shared("formats/kineto/traces/nccl-train.json.gz")).write(path)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert main(["sql", str(path), "select count(*) from (select distinct * from records)"]) == 2
    assert "cut short or damaged" in capsys.readouterr().err


def test_work_under_an_alternative_counts_nowhere():
    builder = spanfold.Builder("mine")
    place = {"process": "GPU 0", "thread": "stream 1", "basis": "device"}
    again = builder.span("again", 0, 1000, relation="alternative", **place)
    builder.span("restated", 200, 500, role="kernel", parent=again, **place)
    for start in (0, 100):
        builder.span("kernel", start, 100, role="kernel", **place | {"thread": "stream 2"})
    profile = builder.build()
    assert spanfold.device_summary(profile)["busy_ns"].to_pylist() == [200]
    assert spanfold.sql(profile, "select sum(counted_ns) as ns from records")["ns"].to_pylist() == [200]


def test_a_plain_conversion_does_not_import_duckdb(tmp_path):
    code = "import sys, spanfold.cli.main as m; m.main(sys.argv[1:]); sys.exit('duckdb' in sys.modules)"
    outputs = [
        word for suffix in ("parquet", "pftrace", "pb.gz") for word in ("-o", tmp_path / f"t.{suffix}")
    ]
    assert subprocess.run([sys.executable, "-c", code, "convert", TRAIN, *outputs]).returncode == 0
    assert len(list(tmp_path.iterdir())) == 3


def test_a_users_columns_do_not_meet_ours(tmp_path, train):
    table = train.table
    for name in ("line", "call", "device_id", "path", "own"):
        table = table.append_column(name, table["name"])
    pq.write_table(table, tmp_path / "t.parquet")
    profile = spanfold.read(tmp_path / "t.parquet")
    for by in ("sync", "idle"):
        assert spanfold.summary(profile, by)["total"] == spanfold.summary(train, by)["total"]
    assert spanfold.sql(profile, "select count(*) from records where line = name")[0][0].as_py() == len(table)


@pytest.mark.parametrize("fixture", ["qnn/viewer.csv", "kt/lora.json", "gpu/train"])
def test_the_trees_heading_is_the_counted_time(capsys, fixture):
    query = "select sum(counted_ns) from records where basis = 'wall'"
    counted = spanfold.sql(spanfold.read(FIXTURES / fixture), query)[0][0].as_py()
    assert main(["summary", str(FIXTURES / fixture)]) == 0
    assert f"Wall time: {amount(counted)}" in capsys.readouterr().out
