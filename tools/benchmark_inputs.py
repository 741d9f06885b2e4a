"""Makes the benchmark's inputs from real traces."""

import gzip
import json
import multiprocessing
import re
import shutil
from collections.abc import Callable
from pathlib import Path

_NUMBERED = re.compile(
    rb'("(?:ts|id|correlation|External id|Python id|Python parent id|Ev Idx)": |"name": "ProfilerStep#)(\d+)'
)
_ID_STRIDE = 10_000_000


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """`path`, made only if an earlier run has not left it."""
    if not path.exists():
        unfinished = path.with_name(f"unfinished-{path.name}")
        # A child's peak memory starts at its parent's, so this process has to stay small.
        maker = multiprocessing.get_context("fork").Process(target=make, args=(unfinished,))
        maker.start()
        maker.join()
        if maker.exitcode:
            raise SystemExit(f"could not make {path}")
        unfinished.rename(path)
    return path


def grow(trace: Path, copies: int, target: Path) -> None:
    """Repeat a trace's events, each copy later than the last and with ids and steps of its own."""
    text = gzip.decompress(trace.read_bytes())
    first = text.index(b"[", text.index(b'"traceEvents"')) + 1
    last = text.rindex(b"}", 0, text.rindex(b"]")) + 1
    events = text[first:last].replace(b"%", b"%%")
    found = [(key, int(number)) for key, number in _NUMBERED.findall(events)]
    template = _NUMBERED.sub(rb"\1%d", events)
    times = [number for key, number in found if key == b'"ts": ']
    steps = {number for key, number in found if key.endswith(b"#")}
    strides = {b'"ts": ': 2 * (max(times) - min(times)), b'"name": "ProfilerStep#': len(steps)}
    with target.open("wb") as out:
        out.write(text[:first])
        for copy in range(copies):
            numbers = tuple(number + copy * strides.get(key, _ID_STRIDE) for key, number in found)
            out.write(b"," * bool(copy) + template % numbers)
        out.write(text[last:])


def compress(source: Path, target: Path) -> None:
    with source.open("rb") as plain, gzip.open(target, "wb", compresslevel=6) as packed:
        shutil.copyfileobj(plain, packed, 1 << 22)


def damage(source: Path, target: Path) -> None:
    """Put a bare quote into the name of one event, half way through."""
    shutil.copyfile(source, target)
    with target.open("r+b") as file:
        middle = file.seek(source.stat().st_size // 2)
        file.seek(middle + file.read(1 << 16).index(b'"name": "') + len(b'"name": "x'))
        file.write(b'"')


def ranks(trace: Path, count: int, folder: Path) -> None:
    """Copies of a trace that differ in their rank."""
    text = gzip.decompress(trace.read_bytes())
    folder.mkdir()
    for rank in range(count):
        renumbered = re.sub(rb'"rank": ?\d+', b'"rank": %d' % rank, text, count=1)
        (folder / f"rank-{rank}.json.gz").write_bytes(gzip.compress(renumbered, 1))


def slices_in(trace: Path) -> int:
    """The spans and instants of a trace, by the standard library."""
    return sum(
        event["ph"] in "Xi" for event in json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    )
