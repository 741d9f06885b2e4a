"""Grows an Nsight Systems export, an XPlane file, or rocprofv3's JSON or database to a number of events.

Each copy of the sample is later than the last and has ids of its own. `python tools/benchmark_formats.py
FILE` runs the yardstick for a database: `SELECT *` and `fetchall` of its event tables.
"""

import contextlib
import gzip
import json
import math
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path

_ID_STRIDE = 10_000_000
_CUPTI = ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE", "SYNCHRONIZATION", "RUNTIME")
_EVENT_TABLES = (*(f"CUPTI_ACTIVITY_KIND_{kind}" for kind in _CUPTI), "NVTX_EVENTS", "OSRT_API")


def _is_of_events(table: str) -> bool:
    return table in _EVENT_TABLES or table.startswith(("rocpd_region_", "rocpd_kernel_dispatch_"))


def _event_tables(database: sqlite3.Connection) -> list[str]:
    return [name for (name,) in database.execute("select name from sqlite_master") if _is_of_events(name)]


def grow_nsys(sample: Path, events: int, target: Path) -> None:
    """PyTorch's ranges keep their names unique, as they are in a real export."""
    target.write_bytes(gzip.decompress(sample.read_bytes()))
    with contextlib.closing(sqlite3.connect(target)) as database, database:
        tables = _event_tables(database)
        extents = [
            database.execute(f"select count(*), min(start), max(end), max(rowid) from {table}").fetchone()
            for table in tables
        ]
        counts, starts, ends, last_rows = zip(*extents, strict=True)
        for copy in range(1, math.ceil(events / sum(counts))):
            later = copy * 2 * (max(ends) - min(starts))
            changed = {
                "start": f"start + {later}",
                "end": f"end + {later}",
                "correlationId": f"correlationId + {copy * _ID_STRIDE}",
                "text": f"replace(text, 'op_id = ', 'op_id = {copy}')",
            }
            for table, last in zip(tables, last_rows, strict=True):
                columns = [row[1] for row in database.execute(f"pragma table_info({table})")]
                values = ", ".join(changed.get(column, column) for column in columns)
                database.execute(f"insert into {table} select {values} from {table} where rowid <= {last}")


def grow_rocpd(sample: Path, events: int, target: Path) -> None:
    """Each record also has a row in the table of events, which holds its ids."""
    target.write_bytes(gzip.decompress(sample.read_bytes()))
    with contextlib.closing(sqlite3.connect(target)) as database, database:
        [(ids,)] = database.execute("select name from sqlite_master where name glob 'rocpd_event_*'")
        tables = _event_tables(database)
        extents = [
            database.execute(f"select count(*), min(start), max(end) from {t}").fetchone() for t in tables
        ]
        counts, starts, ends = zip(*extents, strict=True)
        [(stride,)] = database.execute(f"select max(max(id), max(stack_id)) from {ids}")
        steps = dict.fromkeys(("id", "event_id", "stack_id", "dispatch_id"), stride)
        steps |= dict.fromkeys(("start", "end"), 2 * (max(ends) - min(starts)))
        for table in (ids, *tables):
            columns = [row[1] for row in database.execute(f"pragma table_info({table})")]
            values = ", ".join(f"{c} + ?1 * {steps[c]}" if c in steps else c for c in columns)
            copies = [(copy,) for copy in range(1, math.ceil(events / sum(counts)))]
            database.executemany(
                f"insert into {table} select {values} from {table} where id <= {stride}", copies
            )


def fetch_events(export: Path) -> int:
    """The yardstick. Returns the number of events."""
    with contextlib.closing(sqlite3.connect(export)) as database:
        return sum(len(database.execute(f"select * from {t}").fetchall()) for t in _event_tables(database))


def grow_rocprof(sample: Path, events: int, target: Path) -> None:
    document = json.loads(gzip.decompress(sample.read_bytes()))
    lists = document["rocprofiler-sdk-tool"][0]["buffer_records"]
    kernels, lists["kernel_dispatch"] = lists["kernel_dispatch"], "KERNELS"
    before, _, after = json.dumps(document, separators=(",", ":")).partition('"KERNELS"')
    stride = 2 * (max(k["end_timestamp"] for k in kernels) - min(k["start_timestamp"] for k in kernels))
    with target.open("w") as out:
        out.write(before)
        for done in range(0, events, len(kernels)):
            out.write(",["[not done] + json.dumps(kernels[: events - done], separators=(",", ":"))[1:-1])
            for kernel in kernels:
                kernel["start_timestamp"] += stride
                kernel["end_timestamp"] += stride
                kernel["correlation_id"]["internal"] += _ID_STRIDE
                kernel["dispatch_info"]["dispatch_id"] += _ID_STRIDE
        out.write("]" + after)


_Field = tuple[int, int | bytes]  # a tag and its value


def grow_xplane(sample: Path, events: int, target: Path) -> None:
    space = list(_fields(gzip.decompress(sample.read_bytes())))
    planes = [list(_fields(plane)) for plane in _nested(space, 1)]
    lines = [list(_fields(line)) for plane in planes for line in _nested(plane, 3)]
    times = [
        1000 * dict(line).get(3 << 3, 0) + event.get(2 << 3, 0) + event.get(3 << 3, 0)
        for line in lines
        for event in map(dict, map(_fields, _nested(line, 4)))
    ]
    copies, stride_ps = math.ceil(events / len(times)), 2 * max(times)
    with target.open("wb") as out:
        for plane in planes:
            names = [dict(_fields(dict(_fields(entry))[2 << 3 | 2])) for entry in _nested(plane, 5)]
            ids = {n.get(1 << 3) for n in names if n.get(2 << 3 | 2) in (b"correlation_id", b"_p", b"_c")}
            grown = [
                (tag, _grown_line(value, copies, stride_ps, ids) if tag == 3 << 3 | 2 else value)
                for tag, value in plane
            ]
            out.write(_encoded([(1 << 3 | 2, _encoded(grown))]))
        out.write(_encoded([field for field in space if field[0] >> 3 != 1]))


def _grown_line(line: bytes, copies: int, stride_ps: int, id_stats: set[int]) -> bytes:
    fields = list(_fields(line))
    events = []
    for event in map(list, map(_fields, _nested(fields, 4))):
        stats = [list(_fields(stat)) for stat in _nested(event, 4)]
        ids = [stat for stat in stats if stat[0][1] in id_stats]
        fixed = [field for field in event if field[0] >> 3 not in (2, 4)]
        fixed += [(4 << 3 | 2, _encoded(stat)) for stat in stats if stat not in ids]
        events.append((_encoded(fixed), dict(event).get(2 << 3, 0), ids))
    grown = bytearray(_encoded([field for field in fields if field[0] >> 3 != 4]))
    for copy in range(copies):
        for fixed, offset_ps, ids in events:
            changed = [(2 << 3, offset_ps + copy * stride_ps)]
            for key, (tag, number) in ids:
                changed.append((4 << 3 | 2, _encoded([key, (tag, (number + copy * _ID_STRIDE) % 2**64)])))
            grown += _encoded([(4 << 3 | 2, fixed + _encoded(changed))])
    return bytes(grown)


def _nested(fields: list[_Field], number: int) -> list[bytes]:
    return [value for tag, value in fields if tag == number << 3 | 2]


def _fields(message: bytes) -> Iterator[_Field]:
    position = 0

    def varint() -> int:
        nonlocal position
        value = shift = 0
        while True:
            value, shift, position = value | (message[position] & 0x7F) << shift, shift + 7, position + 1
            if message[position - 1] < 0x80:
                return value

    while position < len(message):
        if (tag := varint()) & 7 == 0:
            yield tag, varint()
        else:
            size = varint() if tag & 7 == 2 else 8
            position += size
            yield tag, message[position - size : position]


def _encoded(fields: list[_Field]) -> bytes:
    out = bytearray()
    for tag, value in fields:
        for number in (tag, value) if tag & 7 == 0 else (tag, len(value)) if tag & 7 == 2 else (tag,):
            while number > 0x7F:
                out.append(number & 0x7F | 0x80)
                number >>= 7
            out.append(number)
        if tag & 7:
            out += value
    return bytes(out)


if __name__ == "__main__":
    print(fetch_events(Path(sys.argv[1])))
