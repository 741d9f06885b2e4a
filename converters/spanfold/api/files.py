"""One or many files, read and merged into one profile."""

import contextlib
import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from spanfold.errors import SpanfoldError, repeats_stored_warnings, warn
from spanfold.model.header import Source
from spanfold.model.profile import Profile, derive, is_stored
from spanfold.producers.runs import file_of
from spanfold.readers import NotAProfileError, read_location
from spanfold.readers.input import Options
from spanfold.readers.input.locate import is_within, short_names
from spanfold.readers.nsys import RANKS_NUMBERED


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
        return reported(files[0], read_location(files[0], format, options), strict)
    from spanfold.api.parallel import read_in_workers
    from spanfold.edit.merge import merge

    by_source, by_file = dict(offsets_ns or {}), Counter[str]()
    for key in [key for key in by_source if isinstance(key, str)]:
        if inside := [file for file in files if is_within(file, key)]:
            by_file.update(dict.fromkeys(inside, by_source.pop(key)))

    def profiles() -> Iterator[Profile]:
        found, repeated = False, set[str]()
        for file, name, ready in zip(files, short_names(files), read_by_workers, strict=True):
            try:
                profile = reported(file, ready or read_location(file, format, options), strict, repeated)
            except NotAProfileError as error:
                if strict or file in required:
                    raise
                warn(f"skipped {error}")
                continue
            found = True
            profile = with_name(profile, name)
            yield merge([profile], offsets_ns=[by_file[file]]) if by_file[file] else profile
        if not found:
            raise SpanfoldError(f"{', '.join(named)}: no file there is a profile; check the path")

    with contextlib.closing(read_in_workers(files, format, options)) as read_by_workers:
        merged = merge(profiles(), offsets_ns=by_source)
    if sum(each.code == RANKS_NUMBERED for source in merged.header.sources for each in source.warnings) > 1:
        warn(
            "several inputs had their ranks numbered from 0, so figures by rank add different processes "
            "together; if they are the machines of one job, analyse them one at a time"
        )
    return merged


def reported(name: str, profile: Profile, strict: bool, repeated: set[str] | None = None) -> Profile:
    """The profile, once its warnings are given or, in strict mode, refused.

    A stored profile's were given when it was made. Commands repeat those whose code is not in `repeated`.
    """
    repeated = set() if repeated is None else repeated
    for notice in (notice for source in profile.header.sources for notice in source.warnings):
        if not is_stored(profile):
            if strict:
                raise SpanfoldError(f"{name}: {notice}; refused in strict mode, leave that off to read it")
            warn(f"{name}: {notice}")
        elif repeats_stored_warnings.get() and notice.code not in repeated:
            repeated.add(notice.code)
            warn(f"{name}: when it was converted: {notice}")
    return profile


def with_name(profile: Profile, path: str) -> Profile:
    """Sources that have no name are called `path`, and those named after the file get its folder."""

    def name(source: Source) -> str:
        is_own = not source.name or (file_of(source) == posixpath.basename(path) and not is_stored(profile))
        return path + source.name.removeprefix(file_of(source)) if is_own else source.name

    sources = tuple(replace(each, name=name(each)) for each in profile.header.sources)
    return derive(profile, header=replace(profile.header, sources=sources))
