"""From the files, directories and globs that a user names to the inputs that they stand for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from spanfold.errors import SpanfoldError, warn
from spanfold.readers import formats
from spanfold.support import s3
from spanfold.support.files import STANDARD_STREAM, identity, reading

_NUMBER = re.compile(r"([0-9]+)")
# A dataset's file, below the dataset: its run and its input's name, percent-encoded, and a hash.
DATASET_KEY = re.compile(r"run=([^/]+)/input=([^/]+)/[0-9a-f]{16}\.parquet$")


def expand(locations: Iterable[str], outputs: Iterable[str] = ()) -> list[str]:
    """Each input once: in the order given, and in natural order within a directory or glob.

    A file that is named comes back as it was spelled. `outputs` are those of the command in hand: a
    directory or glob does not yield what an earlier run left there. Of the files that hold one recording,
    one is kept.
    """
    written = {identity(path) for path in outputs if path != STANDARD_STREAM} - {None}
    inputs: dict[str, bool] = {}
    for location in locations:
        if location == STANDARD_STREAM or not _stands_for_many(location):
            inputs[location] = True
            continue
        for path in _found(location, written):
            inputs.setdefault(path, False)
    if len(inputs) < 2:
        return list(inputs)
    from spanfold.readers.input.copies import copies, folders
    from spanfold.readers.input.outputs import drawings, is_earlier_output

    suspects = [path for path, named in inputs.items() if not named and written and identity(path) in written]
    if others := [path for path in inputs if path not in suspects]:
        for path in [path for path in suspects if is_earlier_output(path, others)]:
            del inputs[path]
    for path in drawings([path for path in others if not inputs[path]], others):
        warn(f"{path}: left out, as spanfold wrote it and it may repeat the other inputs; name it to read it")
        del inputs[path]
    for path, fullest in dict(copies([path for path in others if path in inputs])).items():
        warn(f"{path}: left out, as {fullest} holds the same recording")
        del inputs[path]
    whole = {file: folder for folder, files in folders(list(inputs)) for file in files}
    return list(dict.fromkeys(whole.get(path, path) for path in inputs))


def short_names(inputs: Sequence[str]) -> list[str]:
    """What to call each input: its path below the directory that they all share."""
    paths = [PurePath(path).parts for path in inputs]
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071 (these are parts)
    return [PurePath(*parts[shared:]).as_posix().encode(errors="replace").decode() for parts in paths]


def absolute(location: str) -> str:
    """The location as any process would name it. The last link is kept, since its name is the user's."""
    if s3.is_url(location):
        return s3.normal(location)
    path = Path(location)
    # pathlib raises on a name that is too long, and on a loop of links.
    if os.path.isdir(path):  # noqa: PTH112
        return os.path.realpath(path)
    return str(Path(os.path.realpath(path.parent), path.name))


def is_within(location: str, directory: str) -> bool:
    return PurePath(absolute(location)).is_relative_to(absolute(directory))


def natural_key(path: str) -> list[list[str | int]]:
    """Sorts rank-2 before rank-10."""
    parts = map(_NUMBER.split, PurePath(path).parts)
    return [[int(text) if at % 2 else text.casefold() for at, text in enumerate(part)] for part in parts]


def _stands_for_many(location: str) -> bool:
    if s3.is_url(location):
        with reading(location):
            return s3.is_many(location)
    if os.path.exists(location):  # noqa: PTH110 (pathlib raises on a name that is too long)
        return Path(location).is_dir() and _entries(Path(location)) != [str(Path(location))]
    return glob.has_magic(location)


def _entries(directory: Path) -> list[str]:
    """What to read in a directory. The files that a format claims are one input, named as the directory."""
    with reading(str(directory)):
        entries = [entry for entry in directory.iterdir() if not entry.name.startswith((".", "_"))]
    claimed = set(formats.claimed(str(directory)))
    return [str(each) for each in sorted(entries) if each not in claimed] + [str(directory)] * bool(claimed)


def _found(location: str, written: set[str | None]) -> list[str]:
    is_directory = os.path.exists(location)  # noqa: PTH110
    if s3.is_url(location):
        with reading(location):
            found = set(s3.matching(location))
    else:
        pending = [location] if is_directory else glob.glob(location, recursive=True)  # noqa: PTH207
        found = set(_walk(pending, written - {identity(location)}))
    if not found:
        cause = "the directory has no files to read" if is_directory else "no file has or matches this name"
        raise SpanfoldError(f"{location}: {cause}; check the path")
    return sorted(found, key=lambda path: (natural_key(path), path))


def _walk(pending: list[str], seen: set[str | None]) -> Iterator[str]:
    """The files at or below `pending`. Links are followed, and no directory is entered twice."""
    while pending:
        path = Path(pending.pop())
        with reading(str(path)):
            if path.is_file() or not path.exists():  # a broken link is reported when it is read
                yield str(path)
            elif path.is_dir() and (directory := identity(str(path))) not in seen:
                seen.add(directory)
                entries = _entries(path)
                yield from (entry for entry in entries if entry == str(path))
                pending += [entry for entry in reversed(entries) if entry != str(path)]
