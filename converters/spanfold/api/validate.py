"""`spanfold.validate`: a profile's problems, or those of a file just as it is written."""

import os

from msgspec.structs import replace

from spanfold.errors import SpanfoldError, warn
from spanfold.model.header import Notice
from spanfold.model.profile import Profile, is_stored
from spanfold.model.validation import InvalidProfileError, problems
from spanfold.readers import NotAProfileError, read_location
from spanfold.readers.input import Options
from spanfold.readers.input.locate import expand, short_names


def validate(source: Profile | str | os.PathLike[str], *, format: str | None = None) -> list[Notice]:
    """Each kind of problem that a profile has under the specification. The list is empty if it has none.

    A problem has a `code`, a `count`, and the `place` and `message` of its first example. Give a path to
    check a file, or each in a directory, as it is written: `spanfold.read` mends or refuses such files.
    """
    if isinstance(source, Profile):
        return problems(source)
    if not isinstance(source, str | os.PathLike):
        raise SpanfoldError(f"validate takes a Profile or a path, not a {type(source).__name__}")
    location = os.fspath(source)
    if (files := expand([location])) == [location]:
        return _of_file(location, format)
    found: dict[str, list[Notice]] = {}
    for file, name in zip(files, short_names(files), strict=True):
        try:
            found[name] = _of_file(file, format)
        except NotAProfileError as error:
            warn(f"skipped {error}")
    if not found:
        raise SpanfoldError(f"{location}: no file there is a profile; check the path")
    return [replace(each, place=f"{name}: {each.place}") for name, own in found.items() for each in own]


def _of_file(file: str, format: str | None) -> list[Notice]:
    try:
        profile = read_location(file, format, Options(no_repair=True))
        for source in () if is_stored(profile) else profile.header.sources:
            for notice in source.warnings:
                warn(f"{file}: {notice}")
        return problems(profile)
    except InvalidProfileError as error:
        return error.problems
