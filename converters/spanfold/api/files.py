"""One or many files, read and merged into one profile."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Profile, derive, is_stored
from spanfold.readers import NotAProfileError, read_location
from spanfold.readers.input import Options
from spanfold.readers.locate import is_within, short_names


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
    from spanfold.analysis.merge import merge
    from spanfold.api.ahead import read_ahead

    by_source, by_file = dict(offsets_ns or {}), Counter[str]()
    for key in [key for key in by_source if isinstance(key, str)]:
        if inside := [file for file in files if is_within(file, key)]:
            by_file.update(dict.fromkeys(inside, by_source.pop(key)))

    def profiles() -> Iterator[Profile]:
        found = False
        for file, name, early in zip(files, short_names(files), ahead, strict=True):
            try:
                profile = reported(file, early or read_location(file, format, options), strict)
            except NotAProfileError as error:
                if strict or file in required:
                    raise
                warn(f"skipped {error}")
                continue
            found = True
            profile = _named(profile, name)
            yield merge([profile], offsets_ns=[by_file[file]]) if by_file[file] else profile
        if not found:
            raise SpanfoldError(f"{', '.join(named)}: no file there is a profile; check the path")

    with contextlib.closing(read_ahead(files, format, options)) as ahead:
        return merge(profiles(), offsets_ns=by_source)


def reported(name: str, profile: Profile, strict: bool) -> Profile:
    """The profile, once its warnings are given or, in strict mode, refused."""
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
