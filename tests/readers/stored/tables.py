"""Tables as another tool would write them, made from the frozen rows."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.model.columns import SCHEMA
from tests.support import FIXTURES
from tools.freeze_v1 import HEADER, ROWS

FROZEN = FIXTURES / "v1"
FROZEN_1_1 = FIXTURES / "v1.1"
FROZEN_1_2 = FIXTURES / "v1.2"
SUFFIXES = ("parquet", "arrow", "spanfold")


def frozen_table(changes=None, **header):
    """The frozen profile with `changes` to its rows, by row number, and to its header."""
    rows = [row | (changes or {}).get(number, {}) for number, row in enumerate(ROWS)]
    return pa.Table.from_pylist(rows, SCHEMA.with_metadata({"spanfold": json.dumps(HEADER | header)}))


def retyped(table, name, kind):
    return table.set_column(table.schema.get_field_index(name), name, table[name].cast(kind, safe=False))


def written(folder, table, suffix="parquet", name="table"):
    path = folder / f"{name}.{suffix}"
    if suffix == "parquet":
        pq.write_table(table, path)
    else:
        with (pa.ipc.new_file if suffix == "arrow" else pa.ipc.new_stream)(path, table.schema) as writer:
            writer.write_table(table)
    return path
