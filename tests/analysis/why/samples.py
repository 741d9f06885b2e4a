"""The real samples that these tests share, each read once."""

import gzip
import sqlite3
from functools import cache

from tests.support import shared
from tests.traces import read_quietly

TWO_RANKS = "formats/nsys/samples/two-ranks-nccl-before.sqlite.gz"


@cache
def sample(relative):
    return read_quietly(shared(relative))


def kineto(name):
    return sample(f"formats/kineto/traces/{name}" + (".json.gz" if name != "two-ranks" else ""))


def nsys_sql(folder, relative, query, change=""):
    """The rows of `query` on the export's own tables, in a copy `export.sqlite` that had the `change`."""
    path = folder / "export.sqlite"
    with (gzip.open if relative.endswith(".gz") else open)(shared(relative), "rb") as export:
        path.write_bytes(export.read())
    connection = sqlite3.connect(path)
    try:
        connection.executescript(change)
        return connection.execute(query).fetchall()
    finally:
        connection.close()


def totals(table, **where):
    rows = [row for row in table.to_pylist() if where.items() <= row.items()]
    return {row["name"]: row["total"] for row in rows}
