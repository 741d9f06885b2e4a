"""Where each input's file goes: `run=<its directory>/input=<its name>/<hash of its location>.parquet`.

Neither key is a column, as pandas and pyarrow refuse a dataset in which a key is one.
"""

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from itertools import takewhile
from pathlib import PurePath
from urllib.parse import quote, unquote

import xxhash

from spanfold.support import s3

# A file with no rows, whose keys can only be text. With it, engines read every run and input as text.
TEXT_KEY = f"run=no-rows/input=keeps-names-text/{0:016}.parquet"

_VALUE_BYTES = 240  # most file systems allow a name 255


def names(files: Sequence[str], named: Sequence[str]) -> list[tuple[str, str]]:
    """The run and the name of each of the `files` that the locations in `named` stand for.

    A run is the path from the directory that all of `named` share to the file's own. For a file that lies
    in the shared directory itself, it is that directory's name.
    """
    exact = set(files)
    roots = [_spelled(each)[:-1] if each in exact else _fixed(_spelled(each), each) for each in named]
    shared = len(os.path.commonprefix(roots))  # noqa: RUF071 (these are steps)
    paths = [_spelled(file) for file in files]
    return [(_text("/".join(path[max(shared, 1) : -1]) or path[-2]), _text(path[-1])) for path in paths]


def key(run: str, name: str, location: str) -> str:
    return f"run={_value(run)}/input={_value(name)}/{digest(location)}.parquet"


def earlier_key(key: str, generation: int, stamp: str) -> str:
    """Where the file `key` is kept once its input holds another recording. No input has this hash."""
    run, name = names_in(key)
    return f"run={_value(f'{run}~{generation}')}/input={_value(name)}/{digest(key + stamp)}.parquet"


def digest(location: str) -> str:
    return xxhash.xxh3_64_hexdigest(location.encode(errors="surrogatepass"))


def names_in(key: str) -> tuple[str, str]:
    """The run and the input's name."""
    run, name, _ = (unquote(step.partition("=")[2]) for step in key.split("/"))
    return run, name


def run_of(key: str) -> str:
    return names_in(key)[0]


def would_collide(keys: Iterable[str]) -> bool:
    """Whether an engine that guesses the keys' types could take two names, such as `001` and `1`, for one."""
    columns = map(set, zip(*map(names_in, keys), strict=True))
    return any(len(set(map(_guessed, names))) < len(names) for names in columns)


def _guessed(name: str) -> object:
    """The widest reading that any engine gives a name."""
    for read in (float, partial(int, base=0), _moment):
        with contextlib.suppress(ValueError):
            return read(name)
    return {"true": True, "false": False}.get(name.lower(), name)


def _moment(name: str) -> datetime:
    return datetime.fromisoformat(re.sub(r"\b(\d)\b", r"0\1", name))


def _spelled(location: str) -> tuple[str, ...]:
    """The steps of the full path, with links left as they are: a link to a run gives the run its name."""
    steps = PurePath(location if s3.is_url(location) else os.path.abspath(location)).parts  # noqa: PTH100
    return steps if len(steps) > 1 else steps * 2


def _fixed(steps: tuple[str, ...], location: str) -> tuple[str, ...]:
    """A directory, or the part of a glob before its first wildcard."""
    if os.path.exists(location):  # noqa: PTH110
        return steps
    return tuple(takewhile(lambda step: not glob.has_magic(step), steps))


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()


def _value(text: str) -> str:
    text = text[-_VALUE_BYTES:]
    while len(quote(text, safe="")) > _VALUE_BYTES:
        text = text[1:]
    return quote(text, safe="")
