"""Makes the benchmark's inputs, from real traces where it can."""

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

_EVENT = '{"ph": "%s", "cat": "cpu_op", "name": "%s", "pid": 1, "tid": %d, "ts": %d, %s}'
# Event `n` of `count`: its phase, name, thread, start and last member.
SHAPES: dict[str, Callable[[int, int], tuple[str, str, int, int, str]]] = {
    "plain": lambda n, count: ("X", f"op {n % 100}", 1, 10 * n, '"dur": 5'),
    "deep nesting": lambda n, count: ("X", f"op {n % 100}", 1, n, f'"dur": {2 * (count - n)}'),
    "distinct names": lambda n, count: ("X", f"op {n:x}", 1, 10 * n, '"dur": 5'),
    "async": lambda n, count: ("be"[n % 2], f"op {n // 2 % 100}", 1, 10 * n, f'"id": "{n // 2:#x}"'),
    "10,000 threads": lambda n, count: ("X", f"op {n % 100}", n % 10_000, 10 * n, '"dur": 5'),
    "a thread each": lambda n, count: ("X", f"op {n % 100}", n, 10 * n, '"dur": 5'),
}
_TIMINGS = """\
llama_perf_context_print:        load time =     512.34 ms
llama_perf_context_print: prompt eval time =     %(n)d.25 ms /    64 tokens (    2.10 ms per token,   476.19 tokens per second)
llama_perf_context_print:        eval time =    %(n)d0.50 ms /   127 runs   (   19.69 ms per token,    50.79 tokens per second)
llama_perf_context_print:       total time =   %(n)d00.75 ms /   191 tokens
"""  # noqa: E501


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
    if b'"rank"' not in text:
        text = text.replace(b"{", b'{"distributedInfo": {"rank": 0},', 1)
    folder.mkdir()
    for rank in range(count):
        renumbered = re.sub(rb'"rank": ?\d+', b'"rank": %d' % rank, text, count=1)
        (folder / f"rank-{rank}.json.gz").write_bytes(gzip.compress(renumbered, 1))


def nights(trace: Path, count: int, folder: Path) -> None:
    """Stored copies of a trace that differ in their label `night`."""
    import spanfold

    profile = spanfold.read(trace)
    folder.mkdir()
    for night in range(count):
        profile.write(folder / f"{night}.parquet", labels={"night": str(night)})


def slices_in(trace: Path) -> int:
    """The spans and instants of a trace, by the standard library."""
    return sum(
        event["ph"] in "Xi" for event in json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    )


def shaped(shape: str, count: int, target: Path) -> None:
    events = (_EVENT % SHAPES[shape](n, count) for n in range(count))
    target.write_text('{"traceEvents": [\n' + ",\n".join(events) + "\n]}\n")


def timing_lines(size: int, target: Path) -> None:
    """A log of nothing but llama.cpp's timings."""
    target.write_text(
        "".join(_TIMINGS % {"n": 100 + n % 900} for n in range(size // len(_TIMINGS % {"n": 100})))
    )


def totals(count: int, target: Path) -> None:
    """Steps of 99 stages each, as spanfold stores them."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    import spanfold

    row = np.arange(count)
    is_root = row % 100 == 0
    columns = {
        "kind": pa.repeat("total", count),
        "id": row,
        "name": pa.array(["step", *(f"stage {n}" for n in range(1, 100))]).take(row % 100),
        "parent_id": pa.array(row // 100 * 100, mask=is_root),
        "step": row // 100,
        "duration_ns": np.where(is_root, 200_000, 1000 + row % 997),
    }
    pq.write_table(pa.table(columns), target)
    spanfold.read(target).write(stored := target.with_suffix(".stored.parquet"))
    stored.replace(target)
