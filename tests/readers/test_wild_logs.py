"""Logs and tables shaped like those in public bug reports, each with a query and its right answer."""

import json

import pytest

import spanfold
from tests.support import samples, shared

LOGS = samples("formats/wild/*.log", "formats/wild/*.md", "formats/wild/*.txt")


@pytest.mark.parametrize("path", LOGS)
def test_it_is_right_or_refused_by_name(path):
    duckdb = pytest.importorskip("duckdb")
    expected = json.loads(shared("formats/wild/expected.json").read_bytes())[shared(path).name]
    if shared(path).name in ("kt-model-execution-time.log", "torch-key-averages.txt"):
        with pytest.raises(spanfold.SpanfoldError, match=f": .*{expected['message_mentions'][0]}"):
            spanfold.read(shared(path))
    else:
        database = duckdb.connect().register("t", spanfold.read(shared(path), strict=True).table)
        assert list(map(list, database.sql(expected["sql"]).fetchall())) == expected["rows"]


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
@pytest.mark.parametrize(
    "path",
    [path for start in ("bench", "note", "oll", "qnn") for path in samples(f"formats/misread/{start}*")],
)
def test_logs_that_are_easy_to_misread(path):
    duckdb = pytest.importorskip("duckdb")
    profile = spanfold.read(shared(path))
    assert not [each for each in profile.header.sources[0].warnings if "damaged" in each.code]
    if expected := json.loads(shared("formats/misread/expected.json").read_bytes()).get(shared(path).name):
        database = duckdb.connect().register("t", profile.table)
        assert list(map(list, database.sql(expected["sql"]).fetchall())) == expected["rows"]
