"""rocprofv3's rocpd database. Each process has tables of its own, such as `rocpd_region_<uuid>`.

They are read in place of the views, which drop a record whose thread or queue is missing.
"""

import contextlib
from collections.abc import Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.profile import Profile
from spanfold.readers import NotAProfileError
from spanfold.readers.binary.sqlite import Database, Lookup, opened
from spanfold.readers.input import Input
from spanfold.readers.rocprof.records import SIZES, Gpu, Process, Recording

_METADATA, _SCHEMA = "rocpd_metadata", "3"
_HAS_MESSAGE = """where instr(extdata, '"message"')"""
# The column of each name that `Process` takes.
_SPAN = {"start": "start", "end": "end", "event": "event_id"}
_KERNEL = _SPAN | {name: f"{name}_id" for name in ("kernel", "agent", "queue", "stream", "dispatch")}
_KERNEL |= {"shared": "group_segment_size", **{name: name for name in SIZES}}
_COPY = _SPAN | {"name": "name_id", "stream": "stream_id", "bytes": "size"}
_COPY |= {"origin": "src_agent_id", "target": "dst_agent_id"}


class _Details(msgspec.Struct):
    message: str | None = None
    operation: str | None = None


def read(source: Input) -> Profile:
    recording = Recording(source.name)
    with opened(source) as database:
        if "rocpd_op" in database.tables:  # rocmProfileData's tables have the same prefix
            raise NotAProfileError(
                f"{source.name}: an RPD database is not read; convert it to Chrome JSON with rpd2tracing.py"
            )
        listed = [table for table in database.tables if table.startswith(_METADATA)]
        for table in listed or [_METADATA]:
            version = dict(database.rows(table, "", "tag value")).get("schema_version", "unknown")
            if version.partition(".")[0] != _SCHEMA:
                raise source.error(
                    f"its rocpd schema is {version[:20]}, and only {_SCHEMA} is read; run `rocpd convert "
                    f"-i {source.name} --output-format csv` and give the folder that it writes"
                )
            _Tables(database, table.removeprefix(_METADATA), recording).add_all()
    return recording.finish(database.source_id, "rocpd")


class _Tables:
    def __init__(self, database: Database, suffix: str, recording: Recording) -> None:
        self._database, self._suffix, self._recording = database, suffix, recording
        self._read = set[str]()
        agents = database.rows(self._table("info_agent"), "id type_index", "type product_name|name")
        gpus = {id: Gpu(number or 0, product) for id, number, kind, product in agents if kind == "GPU"}
        [pid] = next(database.rows(self._table("info_process"), "pid"), [0])
        self._process = Process(recording, pid or 0, gpus)
        self._strings = Lookup(database, self._table("string"), texts="string").text
        self._events = Lookup(database, self._table("event"), "stack_id category_id")

    def add_all(self) -> None:
        database, process = self._database, self._process
        self._add_regions()
        symbols = Lookup(database, self._table("info_kernel_symbol"), texts="display_name|kernel_name")
        for rows in self._batches("kernel_dispatch", _KERNEL):
            process.add_kernels(rows | {"name": symbols.text(rows["kernel"])})
        for rows in self._batches("memory_copy", _COPY):
            process.add_copies(rows | {"name": self._strings(rows["name"])})
        for table, columns in database.tables.items():
            holds_records = "event_id" in columns and "position" not in columns  # not a call's arguments
            if holds_records and table.endswith(self._suffix) and table not in self._read:
                self._recording.skipped[table.removesuffix(self._suffix)] += database.count(table)

    def _add_regions(self) -> None:
        """A marker's text is in its event's JSON. Marks, and calls that took no time, are samples."""
        database = self._database
        threads = Lookup(database, self._table("info_thread"), "tid")
        tracks = Lookup(database, self._table("track"), "tid name_id")
        details = Lookup(database, self._table("event"), texts="extdata", where=_HAS_MESSAGE)

        def add(rows: dict[str, pa.Array], thread: pa.Array, name: pa.Array) -> None:
            rows["name"] = rows["operation"] = self._strings(name)
            if (texts := details.text(rows["event"])).null_count < len(texts):
                decoded = list(map(_decoded, texts.dictionary.to_pylist()))
                for column, key in (("name", "message"), ("operation", "operation")):
                    stated = pa.array([getattr(each, key) or None for each in decoded], pa.string())
                    rows[column] = pc.coalesce(stated.take(texts.indices), rows[column].cast(pa.string()))
                    rows[column] = rows[column].dictionary_encode()
            more = {"thread": threads.numbers(thread)[0], "domain": self._strings(rows["category"])}
            self._process.add_regions(rows | more)

        for rows in self._batches("region", _SPAN | {"thread": "tid", "name": "name_id"}):
            add(rows, rows["thread"], rows["name"])
        for rows in self._batches("sample", {"start": "timestamp", "event": "event_id", "track": "track_id"}):
            add(rows | {"end": rows["start"]}, *tracks.numbers(rows["track"]))

    def _batches(self, kind: str, columns: dict[str, str]) -> Iterator[dict[str, pa.Array]]:
        for batch in self._database.batches(self._table(kind), " ".join(columns.values())):
            rows = dict(zip(columns, batch.columns, strict=True))
            rows["id"], rows["category"] = self._events.numbers(rows["event"])
            yield rows

    def _table(self, kind: str) -> str:
        self._read.add(name := f"rocpd_{kind}{self._suffix}")
        return name


def _decoded(text: str) -> _Details:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text, type=_Details)
    return _Details()
