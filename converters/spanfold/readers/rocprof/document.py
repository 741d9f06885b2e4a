"""The parts of rocprofv3's JSON that are read. Records stay as text, to be decoded by columns."""

import json
import re
from collections import deque

import msgspec

from spanfold.model.header import Notices
from spanfold.readers.input import CHUNK_BYTES, Input
from spanfold.support.scratch import Scratch

_RECORD = re.compile(rb'[\[,](?=\s*\{\s*"size"\s*:\s*\d+\s*,\s*"kind")')
# Closes a list of records, `buffer_records`, the process, the list of processes and the document.
_CLOSING = b"]}}]}"


class _Handle(msgspec.Struct):
    handle: int


class Agent(msgspec.Struct):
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


class Process(msgspec.Struct):
    buffer_records: dict[str, list[msgspec.Raw]]
    callback_records: dict[str, list[msgspec.Raw]] = {}
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    agents: list[Agent] = []
    strings: _Strings = msgspec.field(default_factory=_Strings)
    kernel_symbols: list[_Symbol] = []


class _Document(msgspec.Struct):
    processes: list[Process] | Process = msgspec.field(name="rocprofiler-sdk-tool")


def load(source: Input, notices: Notices) -> list[Process]:
    content = Scratch()
    for chunk in source.utf8_chunks():
        content.append(chunk)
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
        raise source.error(f"it is not JSON as rocprofv3 writes it ({error}); copy the file again") from None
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
