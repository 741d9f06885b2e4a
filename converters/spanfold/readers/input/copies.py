"""Profilers that write one recording to several files. Only the fullest of them is read."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath, PureWindowsPath

from spanfold.readers.input import head_of

# The ends of the names that a profiler gives the files of one recording, fullest first.
_JAX = (".xplane.pb", ".trace.json")
_FAMILIES = (
    _JAX,
    ("_results.json", "_results.pftrace", "_results.db"),
    (".sqlite", ".nsys-rep", ".qdrep"),
)
_COMPRESSED = re.compile(r"\.(?:gz|zst)$")
# JAX writes this one again from the trace.json beside it.
_FOR_PERFETTO = "perfetto_trace.json"
_TIMES = re.compile(rb'"(?:ts|dur)": ?([0-9]+(?:\.[0-9]+)?)\s*[,}]')
_TIMES_COMPARED = 100
# trtexec's log begins with its command. The profile restates its table, and the times its summary.
_TRTEXEC = re.compile(rb"&&&& RUNNING TensorRT.trtexec.*")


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
