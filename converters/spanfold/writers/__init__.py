"""Writers, one per output format, and the choice between them by suffix."""

import contextlib
import importlib
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, BinaryIO

from spanfold.edit.labels import Labels, labelled
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile, derive, inputs_of, known_rows, scan
from spanfold.producers.private import without_hosts, without_private
from spanfold.support import progress
from spanfold.support.files import identity, replacing
from spanfold.support.s3 import is_url
from spanfold.writers.flame import draw

# Each is a module here with `write(profile, sink)`, which also takes its `_OPTIONS` by name.
FORMATS = {
    "perfetto": (".pftrace", ".perfetto-trace"),
    "chrome": (".json",),
    "parquet": (".parquet",),
    "arrow": (".arrow", ".feather"),
    "protobuf": (".spanfold",),
    "pprof": (".pb.gz", ".pprof"),
    "folded": (".folded",),
}
_OPTIONS = {"perfetto": ("group_tracks",), "pprof": ("measure",), "folded": ("measure",)}
# These formats need a time for everything, so they get a drawing of the profile.
_DRAWN = ("perfetto", "chrome")
_STORED = ("parquet", "arrow", "protobuf")
_COMPRESSIONS = (".gz", ".zst")


def check(paths: Sequence[str], *, to: str | None = None, inputs: Iterable[str] = ()) -> list[str]:
    """The format of each path. Refuses what `write` would, so that it can be asked before long work."""
    _refuse_inputs(paths, set(map(identity, inputs)))
    return [_format(path, to) for path in paths]


def check_clock(clock_mhz: float | None) -> None:
    if clock_mhz is not None and not 0 < clock_mhz < math.inf:
        raise SpanfoldError(f"a clock rate of {clock_mhz} MHz is impossible; give a positive number")


def write(
    profile: Profile,
    paths: Sequence[str],
    *,
    to: str | None = None,
    clock_mhz: float | None = None,
    measure: str | None = None,
    group_tracks: bool = False,
    labels: Labels | None = None,
) -> None:
    """Write every path or, on any failure, none."""
    check_clock(clock_mhz)
    formats, options = check(paths, to=to), {"measure": measure, "group_tracks": group_tracks}
    if measure is not None and not any("measure" in _OPTIONS.get(format, ()) for format in formats):
        raise SpanfoldError("a measure is for pprof and folded stacks; write a .pb.gz or .folded file")
    _refuse_inputs(paths, inputs_of(profile))
    profile = labelled(profile, labels)
    with contextlib.ExitStack() as unfinished:
        # The last is finished first, and an upload is the likeliest to fail.
        outputs = sorted(dict(zip(paths, formats, strict=True)).items(), key=lambda each: is_url(each[0]))
        for path, format in outputs:
            writer = importlib.import_module(f"{__name__}.{format}")
            sink = unfinished.enter_context(replacing(path))
            with _compressed(sink, PurePath(path).suffix.lower(), format) as stream:
                public = without_private(profile) if format in _STORED else without_hosts(profile)
                reported = _reporting(public, f"writing {path}")
                drawn = draw(reported, clock_mhz) if format in _DRAWN else reported
                writer.write(drawn, stream, **{name: options[name] for name in _OPTIONS.get(format, ())})
            sink.flush()


def _format(path: str, to: str | None) -> str:
    if to is not None:
        if to not in FORMATS:
            raise SpanfoldError(f"unknown output format {to!r}; choose one of {', '.join(FORMATS)}")
        return to
    file = PurePath(path.lower())
    bare = file.stem if file.suffix in _COMPRESSIONS else ""
    for format, suffixes in FORMATS.items():
        if file.name.endswith(suffixes) or bare.endswith(suffixes):
            return format
    known = ", ".join(suffixes[0] for suffixes in FORMATS.values())
    raise SpanfoldError(
        f"{path}: the suffix names no output format; use one of {known}, a final / for a dataset, or --to"
    )


def _refuse_inputs(paths: Sequence[str], inputs: Iterable[str | None]) -> None:
    taken = set(inputs) - {None}
    for path in paths:
        if path != "-" and identity(path) in taken:
            raise SpanfoldError(f"{path}: this is also an input; choose another output name")


def _compressed(sink: BinaryIO, suffix: str, format: str) -> contextlib.AbstractContextManager[Any]:
    if suffix == ".gz" or (format == "pprof" and suffix != ".zst"):
        from isal.igzip import IGzipFile

        return IGzipFile("", "wb", fileobj=sink, mtime=0)  # type: ignore[no-untyped-call]
    if suffix == ".zst":
        from spanfold.support.zstd import zstd

        return zstd.ZstdFile(sink, "wb")
    return contextlib.nullcontext(sink)


def _reporting(profile: Profile, task: str) -> Profile:
    def scanner(columns: Sequence[str], within: Any) -> Iterator[Any]:
        done = 0
        for batch in scan(profile, columns, within):
            yield batch
            done += batch.num_rows
            if "args" in columns:  # not for the quick passes that come first
                progress.report(task, done, known_rows(profile))

    return derive(profile, scanner=scanner, counted=True)
