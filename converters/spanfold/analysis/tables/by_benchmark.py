"""A sweep of llama-bench, with a column for each setting that varies."""

from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from spanfold.analysis.database import Database, Row
from spanfold.analysis.tables import Table
from spanfold.producers import llama_bench
from spanfold.producers.facts import members_of

_FIGURES = pa.schema(
    [
        *(("tokens_per_s", pa.float64()), ("stddev", pa.float64()), ("best", pa.bool_())),
        *(("tokens", pa.int64()), ("calls", pa.int64()), ("unit", pa.string()), ("total", pa.int64())),
    ]
)
_TESTS_NOTED = 8


def _sweep(database: Database) -> pa.Table:
    sources = {each.id: each for each in database.profile.header.sources if each.producer == "ggml"}
    rows = (
        [row for row in database.rows("from by_benchmark") if row["source_id"] in sources] if sources else []
    )
    for row in rows:
        source, args = sources[row["source_id"]], members_of(row["args"] or "")
        row["tokens_per_s"], row["stddev"] = llama_bench.rates(args, row["tokens_per_s"], row["stddev"])
        given = members_of(source.metadata).get("settings", {}) | args | {"source": source.name}
        row["settings"] = {key: str(value) for key, value in given.items() if key not in llama_bench.RESULTS}
    for rivals in _rivals(rows):
        for row in rivals:
            row["best"] = row["tokens_per_s"] == rivals[0]["tokens_per_s"]
    table = pa.Table.from_pylist(rows, _FIGURES)
    for key in reversed(_varying(rows)):
        column = f"its {key}" if key in ("name", *_FIGURES.names) else key
        table = table.add_column(0, column, pa.array([row["settings"].get(key) for row in rows], pa.string()))
    return table.add_column(0, "name", pa.array([row["name"] for row in rows], pa.string()))


def _rivals(rows: list[Row]) -> list[list[Row]]:
    """The rows of each test that has several, the fastest first."""
    tests = defaultdict(list)
    for row in rows:
        tests[row["name"]].append(row)
    return [sorted(each, key=lambda row: -row["tokens_per_s"]) for each in tests.values() if len(each) > 1]


def _varying(rows: list[Row]) -> list[str]:
    """The settings that have several values, and any others that are needed to tell the rows apart."""

    def distinct(keys: list[str]) -> int:
        return len({(row["name"], *map(row["settings"].get, keys)) for row in rows})

    last = (*llama_bench.DERIVED, "source")
    keys = [key for key in dict.fromkeys(key for row in rows for key in row["settings"]) if key not in last]
    chosen = [key for key in keys if len({row["settings"].get(key) for row in rows} - {None}) > 1]
    for key in (*keys, *last):
        chosen += [key] * (distinct([*chosen, key]) > distinct(chosen))
    return chosen


def _settings(database: Database) -> list[str]:
    return list(database.table("benchmark").column_names[1 : -len(_FIGURES)])


def _notes(database: Database) -> Iterator[str]:
    for best, second, *_ in _rivals(database.table("benchmark").to_pylist())[:_TESTS_NOTED]:
        settings = " ".join(f"{key}={best[key]}" for key in _settings(database) if best[key] is not None)
        lead = best["tokens_per_s"] - second["tokens_per_s"]
        is_close = lead < (best["stddev"] or 0) + (second["stddev"] or 0)
        if settings and second["tokens_per_s"]:
            doubt = ", which is within their spread" * is_close
            margin = f"{lead / second['tokens_per_s']:.1%} over the next{doubt}"
            yield f"{best['name']} is fastest with {settings}, {margin}."


TABLE = Table(
    "Tokens a second in each test, and their standard deviation",
    {"tokens_per_s": ("t/s", "number"), "stddev": ("±", "number"), "best": ("best", "mark")},
    "the profile has no tests of llama-bench; give its output, as from llama-bench -o json",
    notes=_notes,
    make=_sweep,
    more_places=_settings,
    bar="tokens_per_s",
)
