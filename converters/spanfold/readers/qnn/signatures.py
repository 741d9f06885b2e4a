"""Tells the QNN dialects apart, and from everything else, by the start of a file."""

import re
import struct
from pathlib import Path

from spanfold.readers.input import Input
from spanfold.readers.text.csv_table import Table, find_rows, find_table
from spanfold.readers.text.refusals import QNN_EVENTS

CSV_COLUMNS = tuple(map(str.lower, QNN_EVENTS))
_CSV_ROW = re.compile(r"(?:\d+|UNKNOWN),[A-Z -]+,[^,\n]*,[A-Z]+,(?:NETRUN|BACKEND),(?:ROOT|(?:SUB-)+EVENT),")
# What a copy of the symbolic link `qnn-profiling-data.log` holds.
LINK = re.compile(rb"\s*(?:[\w./-]{0,200}/)?(qnn-profiling-data_\d{1,9}\.log)\s*")

# A document under a code fence or a comment is claimed too, so that the message can point at that line.
_OPENING = re.compile(r"\s*+(?:(?:```|//|/\*|#).*+\s*+)?(?:\[\s*+)?\{")
# Kineto's and spanfold's Chrome traces can quote any of the words below in their metadata.
_FOREIGN = re.compile(r'"(?:spanfold|schemaVersion|deviceProperties|baseTimeNanoseconds|External id)"\s*:')
_ARTIFACT = re.compile(r'"(?:artifact_type|type_code)"\s*:\s*"(OP_TRACE|RUN_TRACE|QHAS|GENIE_PROFILE)"')
_ARTIFACTS = {"OP_TRACE": "optrace", "RUN_TRACE": "runtrace", "QHAS": "qhas", "GENIE_PROFILE": "genie"}

# A header may lie past the start of the file, so the content has to tell too. All patterns must be found.
_CONTENT = (
    ("qhas", r'"(?:htp_overall_summary|htp_op_instances|dominant_path_htp_0)"\s*:'),
    ("optrace", r'"(?:HTP Op Type"\s*:|Core 0 Overview"|Non Executed Tensors"|VTCM alloc")'),
    ("runtrace", r'"(?:stat_)?start_ticks"\s*:', r'"(?:stat_)?start_cycles"\s*:'),
    ("linting", r'"tid"\s*:\s*"(?:Fore|Back)ground"', r"OpId_\d"),
    ("genie", r'"type"\s*:\s*"Genie[A-Za-z]{1,30}_'),
    ("viewer_json", r'"messages"\s*:', r'"method"\s*:\s*"(?:BACKEND|APP)_'),
    ("aihub", r"""["']execution_(?:summary["']\s*:\s*\{|detail["']\s*:\s*\[)"""),
)
_LAYERS = (
    r"""["']layers["']\s*:\s*\{\s*(?:\}|["'].{1,1000}?["']\s*:\s*\{\s*["'](?:name|latency|params|macs)["'])"""
)


def module_for(source: Input) -> str | None:
    """The module that reads `source`. The viewer's text is not here: it is found by the log scan."""
    if _is_binary_log(source):
        return "binary"
    text = source.head_text
    if _OPENING.match(text) and (module := _document(text)):
        return module
    return "event_csv" if event_table(text) else None


def event_table(text: str) -> Table | None:
    return find_table(text, CSV_COLUMNS) or find_rows(text, _CSV_ROW, CSV_COLUMNS)


def _document(text: str) -> str | None:
    if _FOREIGN.search(text):
        return None
    if artifact := _ARTIFACT.search(text):
        return _ARTIFACTS[artifact[1]]
    for module, *patterns in _CONTENT:
        if all(re.search(pattern, text) for pattern in patterns):
            return module
    return "layer_table" if is_layer_table(text) else None


def is_layer_table(text: str) -> bool:
    return bool(
        _OPENING.match(text)
        and '"traceEvents"' not in text
        and re.search(r"""["']latency["']\s*:""", text)
        and re.search(_LAYERS, text)
    )


def _is_binary_log(source: Input) -> bool:
    head = source.head
    if LINK.fullmatch(head) or _has_root_table(head):
        return True
    named = Path(source.name).name.startswith("qnn-profiling-data") or source.name.endswith("_qnn.log")
    return named and b"\0" in head[:8] and source.encoding != "utf-16"


def _has_root_table(head: bytes) -> bool:
    """The log's own header is at its end, so the start shows only a size-prefixed FlatBuffer's root."""
    try:
        root = 4 + struct.unpack_from("<I", head, 4)[0]
        vtable = root - struct.unpack_from("<i", head, root)[0]
        if not (8 <= vtable < root <= 64):
            return False
        own_size, table_size, first_slot = struct.unpack_from("<3H", head, vtable)
    except struct.error:
        return False
    return bool(own_size == root - vtable and 4 <= first_slot < table_size <= 64)
