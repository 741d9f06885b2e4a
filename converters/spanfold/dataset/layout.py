"""Where each input's file goes: `run=<its directory>/input=<its name>/<hash of its location>.parquet`.

Neither key is a column, as pandas and pyarrow refuse a dataset in which a key is one.
"""

import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from urllib.parse import quote, unquote

import xxhash

from spanfold.support import s3

KEY = re.compile(r"run=[^/]+/input=[^/]+/[0-9a-f]{16}\.parquet")

_WILDCARD = re.compile(r"[*?[]")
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
    digest = xxhash.xxh3_64_hexdigest(location.encode(errors="surrogatepass"))
    return f"run={_value(run)}/input={_value(name)}/{digest}.parquet"


def run_of(key: str) -> str:
    return unquote(key.partition("/")[0].removeprefix("run="))


def _spelled(location: str) -> tuple[str, ...]:
    """The steps of the full path, with links left as they are: a link to a run gives the run its name."""
    steps = PurePath(location if s3.is_url(location) else os.path.abspath(location)).parts  # noqa: PTH100
    return steps if len(steps) > 1 else steps * 2


def _fixed(steps: tuple[str, ...], location: str) -> tuple[str, ...]:
    """A directory, or the part of a glob before its first wildcard."""
    if os.path.exists(location):  # noqa: PTH110
        return steps
    return steps[: next((at for at, step in enumerate(steps) if _WILDCARD.search(step)), len(steps))]


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()


def _value(text: str) -> str:
    text = text[-_VALUE_BYTES:]
    while len(quote(text, safe="")) > _VALUE_BYTES:
        text = text[1:]
    return quote(text, safe="")
