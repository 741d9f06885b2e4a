"""`spanfold.read`: from whatever the user has to a profile."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Bounds, Profile, derive, inputs_of, is_stored, known_rows, scan, schema_of
from spanfold.readers import NotAProfileError, read_location
from spanfold.readers.input import Options
from spanfold.readers.locate import expand, is_within, short_names
from spanfold.support.files import STANDARD_STREAM

# Of more stored profiles than this, none is held open.
_OPEN_FILES = 16


def read(
    source: object,
    *,
    format: str | None = None,
    strict: bool = False,
    cumulative: bool = False,
    strategy: int | None = None,
    unit: str | None = None,
) -> Profile:
    """Read a path, a URL, a finished `torch.profiler.profile`, or KTransformers stats (one or a list).

    A directory, a glob or a list of paths is merged into one profile, as by `spanfold.merge`.
    The format is recognised by content unless `format` names it. Whatever is repaired or skipped is raised
    as a `SpanfoldWarning` and stored in the header; with `strict` it is a `SpanfoldError` instead.
    `cumulative` is for KTransformers series, and `strategy` and `unit` are for an estimator's CSV.
    """
    options = Options(cumulative, strategy, unit)
    if isinstance(source, Profile):
        return source
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, Iterator):  # such as Path.glob()
        source = list(source)
    if isinstance(source, Sequence) and not source:
        raise SpanfoldError("the list of inputs is empty; give one or more paths or KTransformers stats")
    if isinstance(source, Sequence) and all(isinstance(each, str | os.PathLike) for each in source):
        named = [os.fspath(each) for each in source]
        return read_files(expand(named), named, format, strict, options)
    if isinstance(source, Mapping | Sequence):
        from spanfold.readers.kt import read_stats

        return _reported("KTransformers stats", read_stats(source, options), strict)
    from spanfold.capture.torch import read_profiler

    return _reported("torch profiler", read_profiler(source), strict)


def read_for_figures(location: str, **options: Any) -> Profile:
    """`read`, repeating a stored profile's warnings: a trace that was cut short must not look faster."""
    profile = read(location, **options)
    notices = [notice for source in profile.header.sources for notice in source.warnings]
    for notice in {each.code: each for each in reversed(notices)}.values() if is_stored(profile) else ():
        warn(f"{location}: when it was converted: {notice}")
    return profile


def read_files(
    files: Sequence[str],
    named: Sequence[str],
    format: str | None,
    strict: bool,
    options: Options,
    offsets_ns: Mapping[int | str, int] | None = None,
) -> Profile:
    """The `files` that the locations in `named` expand to, as one profile.

    An offset is for a rank, a source's name, or the path of a file or of a directory above it.
    """
    required = set(named)
    if len(files) == 1 and files[0] in required and not offsets_ns:
        return _reported(files[0], read_location(files[0], format, options), strict)
    from spanfold.analysis.merge import merge

    by_source, by_file = dict(offsets_ns or {}), Counter[str]()
    for key in [key for key in by_source if isinstance(key, str)]:
        if inside := [file for file in files if is_within(file, key)]:
            by_file.update(dict.fromkeys(inside, by_source.pop(key)))

    def profiles() -> Iterator[Profile]:
        found = False
        for file, name in zip(files, short_names(files), strict=True):
            try:
                profile = _reported(file, read_location(file, format, options), strict)
            except NotAProfileError as error:
                if strict or file in required:
                    raise
                warn(f"skipped {error}")
                continue
            found = True
            if len(files) > _OPEN_FILES and is_stored(profile) and _can_reopen(file):
                profile = _reopening(profile, file)
            profile = _named(profile, name)
            yield merge([profile], offsets_ns=[by_file[file]]) if by_file[file] else profile
        if not found:
            raise SpanfoldError(f"{', '.join(named)}: no file there is a profile; check the path")

    return merge(profiles(), offsets_ns=by_source)


def _reported(name: str, profile: Profile, strict: bool) -> Profile:
    # A stored profile's warnings were given when it was made, and `info` lists them.
    for each in () if is_stored(profile) else profile.header.sources:
        for notice in each.warnings:
            if strict:
                raise SpanfoldError(f"{name}: {notice}; refused in strict mode, leave that off to read it")
            warn(f"{name}: {notice}")
    return profile


def _named(profile: Profile, name: str) -> Profile:
    sources = tuple(replace(each, name=each.name or name) for each in profile.header.sources)
    return derive(profile, header=replace(profile.header, sources=sources))


def _can_reopen(file: str) -> bool:
    return file != STANDARD_STREAM and (Path(file).is_file() or not Path(file).exists())


def _reopening(profile: Profile, file: str) -> Profile:
    """The same stored profile, which opens its file for each scan and holds nothing in between."""
    header, location = profile.header, str(Path(file).absolute()) if Path(file).exists() else file

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        again = read_location(location, "stored")
        if again.header != header:
            raise SpanfoldError(f"{file}: the file changed while it was in use; read it again")
        return scan(again, columns, within)

    rows, inputs = known_rows(profile), inputs_of(profile)
    return Profile(header, scanner, schema=schema_of(profile), rows=rows, inputs=inputs, stored=True)
