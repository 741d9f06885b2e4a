"""One or many files, read and merged into one profile."""

import contextlib
import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from spanfold.edit.merge import merge
from spanfold.edit.where import Choice, Where, chosen
from spanfold.errors import SpanfoldError, repeats_stored_warnings, warn
from spanfold.model.header import Source
from spanfold.model.profile import Profile, derive, is_stored
from spanfold.producers.private import without_private
from spanfold.producers.runs import file_of
from spanfold.readers import NotAProfileError, read_location
from spanfold.readers.input import Options, head_of
from spanfold.readers.input.locate import DATASET_KEY, is_within, short_names
from spanfold.support.files import is_regular


def read_files(
    files: Sequence[str],
    named: Sequence[str],
    format: str | None,
    strict: bool,
    options: Options,
    offsets_ns: Mapping[int | str, int] | None = None,
    where: Where | None = None,
) -> Profile:
    """The `files` that the locations in `named` expand to, as one profile.

    An offset is for a rank, a source's name, or the path of a file or of a directory above it.
    """
    required = set(named)
    if len(files) == 1 and files[0] in required and not offsets_ns and not where:
        return reported(files[0], read_location(files[0], format, options), strict)
    from spanfold.api.small_files import read_small

    by_source, by_file = dict(offsets_ns or {}), Counter[str]()
    for key in [key for key in by_source if isinstance(key, str)]:
        if inside := [file for file in files if is_within(file, key)]:
            by_file.update(dict.fromkeys(inside, by_source.pop(key)))

    choice = Choice(where or {})
    names = dict(zip(files, short_names(files), strict=True))
    files = [file for file in files if not where or may_be_wanted(file, names[file], choice)]

    def profiles() -> Iterator[Profile]:
        found, repeated = False, set[str]()
        for file, ready in zip(files, small, strict=True):
            try:
                profile = ready or read_location(file, format, options)
            except NotAProfileError as error:
                if strict or file in required:
                    raise
                warn(f"skipped {error}")
                continue
            profile = with_name(profile, file, names[file])
            if where and not choice.needs_all and not any(map(choice.wants, profile.header.sources)):
                continue
            found, profile = True, reported(file, profile, strict, repeated)
            yield merge([profile], offsets_ns=[by_file[file]]) if by_file[file] else profile
        if where and not found:
            raise choice.refusal()
        if not found:
            raise SpanfoldError(f"{', '.join(named)}: no file there is a profile; check the path")

    with contextlib.closing(read_small(files, format, options)) as small:
        return chosen(merge(profiles(), offsets_ns=by_source), where)


def reported(name: str, profile: Profile, strict: bool, repeated: set[str] | None = None) -> Profile:
    """The profile, without what is private, once its warnings are given or, in strict mode, refused.

    A stored profile stays whole. Its warnings were given when it was made, and commands repeat those whose
    code is not in `repeated`.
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
    return profile if is_stored(profile) else without_private(profile)


def with_name(profile: Profile, file: str, name: str) -> Profile:
    """The profile of `file`, which is called `name` among the other inputs."""
    sources = tuple(_named(each, file, name, is_stored(profile)) for each in profile.header.sources)
    return derive(profile, header=replace(profile.header, sources=sources))


def _named(source: Source, file: str, name: str, stored: bool) -> Source:
    """A source keeps a name that it has. In a dataset its folder is the run that its file is now in."""
    own = file_of(source)
    if own and (key := DATASET_KEY.search(file.replace(os.sep, "/"))):
        if "/" in own and posixpath.basename(own) != unquote(key[2]):
            return source
        name = f"{unquote(key[1])}/{posixpath.basename(own)}"
    elif own and (stored or own != posixpath.basename(name)):
        return source
    return replace(source, name=name + source.name.removeprefix(own))


def may_be_wanted(file: str, name: str, choice: Choice) -> bool:
    """False if a Parquet file's footer, or a recording's name and lack of labels, rules it out."""
    from spanfold.readers.input.outputs import is_own
    from spanfold.readers.stored.tables import header_in_footer

    if choice.needs_all or not is_regular(file):
        return True
    if header := header_in_footer(file):
        return any(choice.wants(_named(each, file, name, stored=True)) for each in header.sources)
    return is_own(head_of(file)) or choice.wants(Source(name=name), is_read=False)
