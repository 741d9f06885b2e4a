"""rocprofv3's CSV files, one for each kind of record. Those with one prefix are one process."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spanfold.model.arrays import integers
from spanfold.model.header import Notices
from spanfold.model.profile import Profile, derive
from spanfold.readers import NotAProfileError
from spanfold.readers.input import Input, content_id, opened
from spanfold.readers.rocprof import CSV_NAME
from spanfold.readers.rocprof.records import SIZES, Columns, Gpu, Process, Recording
from spanfold.readers.rocprof.statistics import add_totals
from spanfold.readers.text.csv_table import Table, find_table
from spanfold.support import limits
from spanfold.support.files import identity

_TIMES = ("start_timestamp", "end_timestamp")
# The columns that tell each kind of file.
_KINDS = {
    "agents": ("logical_node_id", "agent_type"),
    "regions": ("domain", "function", *_TIMES),
    "kernels": ("kernel_name", "agent_id", *_TIMES),
    "copies": ("direction", "source_agent_id", "destination_agent_id", *_TIMES),
    "stats": ("name", "calls", "totaldurationns"),
}
# The column of each name that `Process` takes. The last is a time.
_SHARED = {"guid": "guid", "id": "correlation_id", "start": _TIMES[0], "end": _TIMES[1]}
_KERNEL = {"name": "kernel_name", "shared": "lds_block_size", **{name: name for name in SIZES}}
_KERNEL |= {name: f"{name}_id" for name in ("agent", "queue", "stream", "dispatch")}
_COPY = {"name": "direction", "stream": "stream_id", "bytes": "bytes"}
_COPY |= {"origin": "source_agent_id", "target": "destination_agent_id"}
_COLUMNS = {
    "regions": {"name": "function", "domain": "domain", "pid": "process_id", "thread": "thread_id"} | _SHARED,
    "kernels": _KERNEL | _SHARED,
    "copies": _COPY | _SHARED,
    "stats": {"name": "name", "guid": "guid", "calls": "calls", "total": "totaldurationns"},
}
_TEXTS, _AGENTS = ("name", "domain", "guid"), ("agent", "origin", "target")
# pandas may write `12.0`. In `12.000` the point may mark thousands.
_WHOLE = r'^[\s"]*(?P<n>\d{1,18})(?:[.,]00?)?[\s"]*$'
# rocprofv3 does not escape the quotes in a marker's text.
_MARKER = re.compile(r'(?m)^("MARKER\w*",")(.*".*)("(?:,\d+){5})$')


def header(source: Input) -> tuple[str, Table] | None:
    for kind, columns in _KINDS.items():
        # A table of counters has a kernel's row once for each counter.
        if (table := find_table(source.head_text, columns)) and "counter_name" not in table.columns:
            return kind, table
    return None


def read_file(source: Input) -> Profile:
    recording = Recording(source.name)
    files = _Files(recording, "")
    files.add(source)
    if not recording.processes and files.gpus:
        raise NotAProfileError(
            f"{source.name}: this lists rocprofv3's agents, with no times; give its folder"
        )
    return recording.finish(source.source_id, "csv")


def read_directory(directory: str, paths: Sequence[Path]) -> Profile:
    recording, ids = Recording(directory), []
    prefixes: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    for path in paths:
        if (name := CSV_NAME.fullmatch(path.name)) and name[2] != "domain_stats":
            prefixes[name[1] or ""].append((name[2], path))
    for prefix, kinds in prefixes.items():
        title = f"{PurePath(directory).name}: {prefix}" if len(prefixes) > 1 else ""
        files = _Files(recording, title.encode(errors="replace").decode())
        # Agents come first and statistics last. A file may be there both plain and compressed.
        for _, path in sorted(dict(kinds).items(), key=lambda each: (each[0].endswith("stats"), each[0])):
            with opened(str(path)) as source:
                files.add(source)
                ids.append(source.source_id)
    profile = recording.finish(content_id(" ".join(ids).encode()), "csv")
    return derive(profile, inputs=filter(None, (identity(str(path)) for path in paths)))


class _Files:
    """The files of one prefix. `rocpd convert` may put several processes in them, each with its `guid`."""

    def __init__(self, recording: Recording, name: str) -> None:
        self.gpus: dict[str, dict[int, Gpu]] = defaultdict(dict)
        self._recording, self._timeline, self._name = recording, recording.timeline, name
        self._processes: dict[str, Process] = {}
        self._first_type = len(self._timeline.events.types)

    def add(self, source: Input) -> None:
        if not (found := header(source)):
            raise source.error("it lacks a column that rocprofv3 writes; restore it, or move the file away")
        kind, table = found
        if kind == "agents":
            self._add_agents([row for _, row in table.rows(source.text(), source)])
            return
        batches = _batches(source, table, _COLUMNS[kind], self._timeline.notices)
        if kind != "stats":
            for texts in batches:
                for guid in texts["guid"].unique().to_pylist():
                    own = texts if guid is None else texts.filter(pc.equal(texts["guid"], guid))
                    self._add_records(self._process(guid or ""), kind, own)
        elif whole := list(batches):
            had = {each.category for each in self._timeline.events.types[self._first_type :]}
            process = self._process(next(iter(self._processes), ""))
            add_totals(self._timeline, process, source, _typed(pa.concat_batches(whole), process), had)

    def _process(self, guid: str) -> Process:
        if guid not in self._processes:
            self._processes[guid] = Process(self._recording, 0, self.gpus[guid], self._name)
        return self._processes[guid]

    def _add_agents(self, rows: list[dict[str, str]]) -> None:
        """`Agent 2` is not GPU 2, as CPUs are counted first."""
        agents = integers(_numbers(pa.array([row.get("logical_node_id") for row in rows], pa.string())))
        for at in np.argsort(agents).tolist():
            if rows[at].get("agent_type", "").upper() == "GPU":
                gpus = self.gpus[rows[at].get("guid", "")]
                gpus.setdefault(int(agents[at]), Gpu(len(gpus), rows[at].get("product_name", "")))

    def _add_records(self, process: Process, kind: str, texts: pa.RecordBatch) -> None:
        rows = _typed(texts, process)
        if kind == "regions":
            process.pid = process.pid or pc.first(rows["pid"]).as_py() or 0
            process.add_regions(rows | {"operation": rows["name"]})
        else:
            (process.add_kernels if kind == "kernels" else process.add_copies)(rows)


def _batches(
    source: Input, table: Table, columns: Mapping[str, str], notices: Notices
) -> Iterator[pa.RecordBatch]:
    """The columns as text, without empty rows, sums and repeats of the header."""

    def damaged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f' \t"{table.separator}'):
            cause = "a row is cut short, or has too many fields; left out"
            notices.add("damaged-row", cause, repr(PurePath(source.name).name))
        return "skip"

    places = [str(table.columns.get(column, column)) for column in columns.values()]
    parsing = pyarrow.csv.ParseOptions(delimiter=table.separator, invalid_row_handler=damaged)
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(places, pa.string()), include_columns=places, include_missing_columns=True
    )
    names, time = list(map(str, range(table.width))), list(columns)[-1]
    for text in filter(str.strip, _whole_lines(source, table.line)):
        data = (_MARKER.sub(_escaped, text) if '"MARKER' in text else text).encode()
        reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
        read = pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
        for rows in read.rename_columns(list(columns)).to_batches():
            times = rows[time]
            odd = times.filter(pc.invert(pc.ascii_is_decimal(times)))
            odd = odd.filter(pc.match_substring_regex(odd, r"^\s*\d"))
            if len(odd := odd.filter(_numbers(odd).is_null())):
                raise source.error(
                    f"the time {odd[0].as_py()[:40]!r} is not whole nanoseconds, as when a spreadsheet has "
                    "saved it; give the file that rocprofv3 wrote"
                )
            # A marker may have any text, but a row that a spreadsheet added has no domain.
            label = rows["domain" if "domain" in columns else "name"]
            no_record = pc.or_(
                pc.match_substring_regex(label, r"^\s*(Total|TOTAL)?\s*$"),
                pc.match_substring(times, columns[time], ignore_case=True),
            )
            if (rows := rows.filter(pc.invert(no_record))).num_rows:
                yield rows
    if source.damage:
        notices.add("cut-short", f"{source.damage}; read the rows that are whole")


def _whole_lines(source: Input, skipped: int) -> Iterator[str]:
    rest = ""
    for chunk in itertools.chain(source.text_chunks(), "\n"):
        text, newline, rest = (rest + chunk).rpartition("\n")
        if len(rest) > limits.EVENT_BYTES:
            raise source.error(f"a row is over {limits.EVENT_BYTES // limits.MIB} MiB; check the file")
        *above, text = (text + newline).split("\n", skipped)
        skipped -= len(above)
        yield text


def _escaped(row: re.Match[str]) -> str:
    return row[1] + re.sub('""?', '""', row[2]) + row[3]


def _typed(texts: pa.RecordBatch, process: Process) -> Columns:
    def typed(name: str) -> pa.Array:
        if name in _TEXTS:
            return pc.utf8_trim_whitespace(texts[name]).dictionary_encode()
        return _agents(texts[name].dictionary_encode(), process) if name in _AGENTS else _numbers(texts[name])

    return {name: typed(name) for name in texts.schema.names}


def _numbers(texts: pa.Array) -> pa.Array:
    """Null where a text is no whole number."""
    if not pc.all(pc.and_(pc.ascii_is_decimal(texts), pc.less(pc.binary_length(texts), 19))).as_py():
        texts = pc.struct_field(pc.extract_regex(texts, _WHOLE), "n")
    return texts.cast(pa.int64())


def _agents(texts: pa.DictionaryArray, process: Process) -> pa.Array:
    """They are written `Agent 2` or `2`, or by an option `GPU 0`."""

    def agent(text: str) -> int | None:
        if not (found := re.search(r"(?i)(GPU)?\s*(\d{1,9})", text)):
            return None
        if not found[1]:
            return int(found[2])
        number = int(found[2])
        key = next((key for key, gpu in process.gpus.items() if gpu.number == number), -1 - number)
        process.gpus.setdefault(key, Gpu(number, ""))
        return key

    return pa.array(map(agent, texts.dictionary.to_pylist()), pa.int64()).take(texts.indices)
