"""rocprofv3's JSON. Its records are set aside as text while the rest is read, and then decoded by columns."""

import itertools
import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from spanfold.model.arrays import integers
from spanfold.model.columns import BATCH_ROWS, constant
from spanfold.model.header import Notices
from spanfold.model.profile import Profile
from spanfold.readers.events.columns import named
from spanfold.readers.input import CHUNK_BYTES, Input
from spanfold.readers.rocprof.records import MARKERS, SIZES, Gpu, Process, Recording
from spanfold.support.scratch import Scratch

_START = rb'\s*\{\s*"size"\s*:\s*\d+\s*,\s*"kind"'
_RECORD, _LIST = re.compile(rb"[\[,](?=%b)" % _START), re.compile(rb"\[%b" % _START)
_ALL_BUT_LAST = re.compile(rb"[\[,](%b.*),%b" % (_START, _START), re.DOTALL)
# Closes a list of records, `buffer_records`, the process, the list of processes and the document.
_CLOSING = b"]}}]}"
_GPU = 2

# Where a record has each column.
_SHARED = {"start": "start_timestamp", "end": "end_timestamp", "id": "correlation_id.internal"}
_CALL = {"kind": "kind", "operation": "operation", "thread": "thread_id"}
_COPY = _CALL | {"bytes": "bytes", "stream": "stream_id.handle"}
_COPY |= {"origin": "src_agent_id.handle", "target": "dst_agent_id.handle"}
_KERNEL = {
    "stream": "stream_id.handle",
    "kernel": "dispatch_info.kernel_id",
    "dispatch": "dispatch_info.dispatch_id",
    "shared": "dispatch_info.group_segment_size",
    "agent": "dispatch_info.agent_id.handle",
    "queue": "dispatch_info.queue_id.handle",
    **{name: f"dispatch_info.{name[:-2]}.{name[-1]}" for name in SIZES},
}


class _Handle(msgspec.Struct):
    handle: int


class _Agent(msgspec.Struct):
    id: _Handle
    type: int = 0
    logical_node_type_id: int = 0
    name: str = ""
    product_name: str = ""


class _Kind(msgspec.Struct):
    operations: list[str] = []


class _Message(msgspec.Struct):
    key: int
    value: str


class _Strings(msgspec.Struct):
    buffer_records: list[_Kind] = []
    marker_api: list[_Message] = []


class _Symbol(msgspec.Struct):
    kernel_id: int
    kernel_name: str = ""
    formatted_kernel_name: str = ""


class _Metadata(msgspec.Struct):
    pid: int = 0


class _Process(msgspec.Struct):
    buffer_records: dict[str, list[msgspec.Raw]]
    callback_records: dict[str, list[msgspec.Raw]] = {}
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    agents: list[_Agent] = []
    strings: _Strings = msgspec.field(default_factory=_Strings)
    kernel_symbols: list[_Symbol] = []


class _Document(msgspec.Struct):
    processes: list[_Process] | _Process = msgspec.field(name="rocprofiler-sdk-tool")


def read(source: Input) -> Profile:
    recording, scratch = Recording(source.name), Scratch()
    try:
        for process in _load(source, scratch, recording.timeline.notices):
            _add(recording, process, scratch)
    except (msgspec.DecodeError, pa.ArrowException, RecursionError) as error:
        cause = str(error).partition("\n")[0].removeprefix("JSON parse error: ")[:100]
        raise source.error(f"a record is damaged ({cause}); copy the file again") from None
    del scratch
    return recording.finish(source.source_id, "json")


def _add(recording: Recording, read: _Process, scratch: Scratch) -> None:
    gpus = {
        each.id.handle: Gpu(each.logical_node_type_id, each.product_name or each.name)
        for each in read.agents
        if each.type == _GPU
    }
    process, kinds = Process(recording, read.metadata.pid, gpus), enumerate(read.strings.buffer_records)
    operations = {(k, n): name for k, kind in kinds for n, name in enumerate(kind.operations)}
    messages = {each.key: each.value for each in read.strings.marker_api}
    symbols = {each.kernel_id: each.formatted_kernel_name or each.kernel_name for each in read.kernel_symbols}

    def operation(rows: dict[str, pa.Array]) -> pa.DictionaryArray:
        keys = integers(rows["kind"], 0), integers(rows["operation"], 0)
        return named(lambda *key: operations.get(key) or "kind {} operation {}".format(*key), *keys)

    for key, items in read.callback_records.items():
        recording.skipped[key] += sum(map(len, _records(items, scratch)))
    for key in sorted(read.buffer_records, key=lambda key: not key.endswith("_api")):
        records = _records(read.buffer_records[key], scratch)
        if key == "kernel_dispatch":
            for rows in _batches(records, _KERNEL):
                name = named(lambda n: symbols.get(n) or f"kernel {n}", integers(rows["kernel"], 0))
                process.add_kernels(rows | {"name": name})
        elif key == "memory_copy":
            for rows in _batches(records, _COPY):
                process.add_copies(rows | {"name": operation(rows)})
        elif key.endswith("_api"):
            for rows in _batches(records, _CALL):
                name = rows["operation"] = operation(rows)
                if key == MARKERS:
                    message = pa.array(map(messages.get, rows["id"].to_pylist()), pa.string())
                    name = pc.coalesce(message, name.cast(pa.string())).dictionary_encode()
                process.add_regions(rows | {"name": name, "domain": constant(key, len(name))})
        else:
            recording.skipped[key] += sum(map(len, records))


def _records(items: list[msgspec.Raw], scratch: Scratch) -> Iterator[list[msgspec.Raw]]:
    """Runs of a list's records. Each is read through a view of its own, so that its pages are let go."""
    for item in items:
        if memoryview(item)[0] == ord("["):
            start, end = msgspec.json.decode(item, type=tuple[int, int])
            yield msgspec.json.decode(b"[%b]" % bytes(scratch.view()[start:end]), type=list[msgspec.Raw])
        else:
            yield [item]


def _batches(runs: Iterator[list[msgspec.Raw]], places: Mapping[str, str]) -> Iterator[dict[str, pa.Array]]:
    places, records = {**_SHARED, **places}, itertools.chain.from_iterable(runs)
    parsing = pyarrow.json.ParseOptions(pa.schema(_struct(list(places.values()))), True, "ignore")
    while text := b"\n".join(itertools.islice(records, BATCH_ROWS // 2)):
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(text) + 1, 2**31 - 1))
        table = pyarrow.json.read_json(pa.BufferReader(text), reading, parsing).flatten().flatten()
        yield {name: table[place].combine_chunks() for name, place in places.items()}


def _struct(places: list[str]) -> pa.StructType:
    """The type that has an integer at each place, such as `correlation_id.internal`."""
    inner: dict[str, Any] = {}
    for key, _, rest in (place.partition(".") for place in places):
        inner.setdefault(key, []).append(rest)
    return pa.struct({key: _struct(rests) if any(rests) else pa.int64() for key, rests in inner.items()})


def _set_aside(chunk: bytes, scratch: Scratch) -> Iterator[bytes]:
    """The chunk with `[start,end]`, a place in `aside`, instead of each run of whole records."""
    starts = [0, *(found.start() for found in _LIST.finditer(chunk)), len(chunk)]
    for start, end in itertools.pairwise(starts):
        if run := _ALL_BUT_LAST.search(chunk, start, end):
            yield b"%b[%d,%d]" % (chunk[start : run.start(1)], scratch.size, scratch.size + len(run[1]))
            scratch.append(run[1])
        yield chunk[run.end(1) if run else start : end]


def _load(source: Input, scratch: Scratch, notices: Notices) -> list[_Process]:
    content = Scratch()
    for chunk in source.utf8_chunks():
        content.append(b"".join(_set_aside(chunk, scratch)))
    cut = source.damage
    try:
        try:
            document = msgspec.json.decode(content.view(), type=_Document)
        except msgspec.DecodeError as error:
            if "truncated" not in str(error):
                raise
            cut = cut or "the file is cut short"
            document = msgspec.json.decode(_closed(content.view(), source), type=_Document)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = str(error).partition(" (byte ")[0]  # which is no place in the file
        raise source.error(f"it is not JSON as rocprofv3 writes it ({cause}); copy the file again") from None
    if cut:
        notices.add("cut-short", f"{cut}; read the records that are whole")
    return document.processes if isinstance(document.processes, list) else [document.processes]


def _closed(text: memoryview, source: Input) -> memoryview:
    """A document that is cut short, up to its last whole record and closed there."""
    searches = (deque(_RECORD.finditer(text, start), 1) for start in (max(len(text) - CHUNK_BYTES, 0), 0))
    if not (found := next(filter(None, searches), None)):
        raise source.error("rocprofv3's JSON ends before its first record; copy the file again")
    last, end = found[0], found[0].start()
    tail = bytes(text[last.end() : last.end() + CHUNK_BYTES]).decode("latin-1")
    try:
        end = last.end() + json.JSONDecoder().raw_decode(tail, tail.find("{"))[1]
    except ValueError:
        end += last[0] == b"["
    closed = Scratch()
    closed.append(text[:end])
    closed.append(_CLOSING)
    return closed.view()
