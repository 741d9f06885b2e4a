"""Profilers that write one recording to several files. Only the fullest of them is read."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath, PureWindowsPath

import numpy as np

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import Ints
from spanfold.readers import formats, rocprof
from spanfold.readers.input import head_of, opened
from spanfold.readers.text.numbers import US, nanoseconds
from spanfold.support.files import is_regular
from spanfold.support.s3 import is_url

# The ends of the names that a profiler gives the files of one recording, fullest first.
_JAX = (".xplane.pb", ".trace.json")
_FAMILIES = (
    _JAX,
    (*rocprof.RESULTS, "_results.db-wal", "_results.db-shm"),
    (".sqlite", ".nsys-rep", ".qdrep", ".sqlite-wal", ".sqlite-shm"),
)
_COMPRESSED = re.compile(r"\.(?:gz|zst)$")
# JAX writes this one again from the trace.json beside it.
_FOR_PERFETTO = "perfetto_trace.json"
_TIMES = re.compile(rb'"(?:ts|dur)": ?([0-9]+(?:\.[0-9]+)?)\s*[,}]')
_TIMES_COMPARED = 100
# trtexec's log begins with its command. The profile restates its table, and the times its summary.
_TRTEXEC = re.compile(rb"&&&& RUNNING TensorRT.trtexec.*")
_SPAN_START = re.compile(rb'"ts": ?([0-9]{1,18}(?:\.[0-9]{1,3})?),\s*"dur"')
_UNIX_TIMESTAMP = re.compile(rb"\x40([\x80-\xff]{8}[\x01-\x7f])")
# Kineto's times count from a multiple of this, which it may state only at the end of the file.
_BASE_STEP_NS = 7_889_238 * 10**9


def copies(files: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each file that repeats another of `files`, and that other."""
    plain = {_COMPRESSED.sub("", file): file for file in files}
    for name, file in plain.items():
        like = name
        if PurePath(name).name == _FOR_PERFETTO:
            folder = PurePath(name).parent
            beside = [each for each in plain if each.endswith(_JAX) and PurePath(each).parent == folder]
            like = next((each for each in beside if _made_from(file, plain[each])), name)
        for ends in _FAMILIES:
            for stem in [like.removesuffix(end) for end in ends if like.endswith(end)]:
                present = (plain[stem + end] for end in ends if stem + end in plain)
                if (fullest := next(present)) != file:
                    yield file, fullest
        if name.endswith((".log", ".txt")) and (export := plain.get(_trtexec_export(file), file)) != file:
            yield file, export
        if fuller := next(filter(None, map(plain.get, _restated_by(name))), None):
            yield file, fuller
    yield from _exported_twice(plain)


def folders(files: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each folder whose rocprofv3 traces are all among `files`, and the files that are read with it."""
    beside: dict[Path, dict[Path, str]] = defaultdict(dict)
    for file in files:
        if (name := rocprof.CSV_NAME.fullmatch(PurePath(file).name)) and not is_url(file):
            beside[Path(file).parent][Path(file)] = name[1] or ""
    for folder, given in beside.items():
        if len(given) == len(prefixes := tuple(set(given.values()))):
            continue
        claimed = formats.claimed(str(folder))
        missing = [path.name for path in claimed if path not in given]
        if given.keys() <= {*claimed} and all(n.startswith(prefixes) and "_trace." not in n for n in missing):
            yield str(folder), [file for file in files if Path(file) in given]
        else:
            warn(
                f"{folder}: to link kernels to their launches, give a folder that holds only these CSV files"
            )


def _restated_by(file: str) -> list[str]:
    """For one of rocprofv3's CSV files, the files that would hold its records, fullest first."""
    if not (name := rocprof.CSV_NAME.fullmatch(PurePath(file).name)):
        return []
    stem = file.removesuffix(f"{name[2]}.csv")
    return [stem + end[1:] for end in rocprof.RESULTS] + [stem + name[2].removesuffix("stats") + "trace.csv"]


def _exported_twice(plain: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each Perfetto trace that has most of the first times of a PyTorch JSON trace, and that trace."""

    def ending(*ends: str) -> list[str]:
        return [file for name, file in plain.items() if name.endswith(ends) and is_regular(file)]

    protobufs = ending(".pftrace", ".perfetto-trace")
    traces = ending(".json") if protobufs else []
    if not (starts := {file: own for file in traces if len(own := _first_starts(head_of(file)))}):
        return
    wanted = np.concatenate(list(starts.values()))
    for file in protobufs:
        found = [wanted[:0]]
        with contextlib.suppress(SpanfoldError), opened(file) as source:
            for chunk in source.chunks():
                digits = np.frombuffer(b"".join(_UNIX_TIMESTAMP.findall(chunk)), np.uint8).reshape(-1, 9)
                times = ((digits & 0x7F).astype(np.int64) << np.arange(0, 63, 7)).sum(axis=1)
                found.append(np.intersect1d(times % _BASE_STEP_NS, wanted))
        shared = np.concatenate(found)
        yield from ((file, trace) for trace, own in starts.items() if np.isin(own, shared).mean() > 0.5)


def _first_starts(head: bytes) -> Ints:
    texts = _SPAN_START.findall(head)[:_TIMES_COMPARED]
    return np.array([nanoseconds(text.decode(), US) % _BASE_STEP_NS for text in texts], np.int64)


def _trtexec_export(log: str) -> str:
    """The path beside a trtexec log of the JSON file that restates it, if it names one."""
    command = found[0].decode(errors="replace") if (found := _TRTEXEC.search(head_of(log))) else ""
    export = re.search(rf"--export{'Profile' if '--dumpProfile' in command else 'Times'}=(\S+)", command)
    return str(PurePath(log).with_name(PureWindowsPath(export[1]).name or "-")) if export else ""


def _made_from(copy: str, original: str) -> bool:
    text = head_of(copy)
    if _JAX[0] in original:
        return b'"/host:' in text or b'"/device:' in text
    times = [list(map(float, _TIMES.findall(each)[:_TIMES_COMPARED])) for each in (text, head_of(original))]
    return bool(times[0]) and times[0] == times[1]
