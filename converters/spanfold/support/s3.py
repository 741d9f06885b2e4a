"""Objects at `s3://` URLs, through Arrow's S3 client. Failures are raised as `OSError`."""

import fnmatch
import functools
import io
import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, BinaryIO

SCHEME = "s3://"
ADVICE = "check the URL and the AWS_ environment variables"

_LEAST_READ_BYTES, _MOST_READ_BYTES = 1 << 18, 8 << 20
_UPLOAD_BYTES = 40 << 20
_WILDCARD = re.compile(r"[*?[]")
_DETAIL = re.compile(r"AWS Error ([A-Z_]+)[^:]*: (.*)")


def is_url(location: str) -> bool:
    return location[: len(SCHEME)].lower() == SCHEME


def normal(url: str) -> str:
    return SCHEME + _path(url)


def _path(url: str) -> str:
    return "/".join(filter(None, url[len(SCHEME) :].split("/")))


def _object(url: str) -> str:
    if "/" not in _path(url):
        raise OSError("the URL names a bucket and no object in it")
    return _path(url)


def _client(url: str) -> Any:
    bucket = _path(url).partition("/")[0]
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise OSError("the URL does not start with a bucket's name")
    settings = sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _connect(bucket, tuple(settings))


@functools.lru_cache(maxsize=16)
def _connect(bucket: str, settings: tuple[tuple[str, str], ...]) -> Any:
    from pyarrow import fs

    given = dict(settings)
    if endpoint := given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL"):
        return fs.S3FileSystem(endpoint_override=endpoint)
    return fs.FileSystem.from_uri(SCHEME + bucket)[0]  # this finds the bucket's region


def cause(error: OSError) -> str:
    """Arrow's message without the request that it repeats, if the error is from S3."""
    found = _DETAIL.search(str(error))
    return f"{found[1].lower().replace('_', ' ')} ({found[2].rstrip('.')})" if found else str(error)


def kind(url: str) -> str | None:
    """What is there: "file", "directory" or None."""
    return {"File": "file", "Directory": "directory"}.get(_client(url).get_file_info(_path(url)).type.name)


def version(url: str) -> str:
    """A value that changes with the object's content."""
    with _client(url).open_input_file(_path(url)) as file:
        return f"{file.size()} {file.metadata().get('ETag')}"


def below(url: str) -> list[str]:
    """The keys of all objects below `url`, relative to it."""
    from pyarrow import fs

    found = _client(url).get_file_info(fs.FileSelector(_path(url), recursive=True, allow_not_found=True))
    return [entry.path[len(_path(url)) + 1 :] for entry in found if entry.is_file]


def is_many(url: str) -> bool:
    """Whether `url` is a prefix or a glob, and not the name of one object."""
    found = kind(url)
    return found == "directory" or (found is None and bool(url.endswith("/") or _WILDCARD.search(url)))


def matching(url: str) -> list[str]:
    """The objects below a prefix or matched by a glob, by the rules for a directory on disk."""
    steps = _path(url).split("/")
    wild = [] if kind(url) else [at for at, step in enumerate(steps) if _WILDCARD.search(step)]
    fixed = min(wild, default=len(steps))
    root = SCHEME + "/".join(steps[:fixed])
    return [f"{root}/{key}" for key in below(root) if _matches(key.split("/"), steps[fixed:])]


def _matches(steps: list[str], pattern: list[str]) -> bool:
    """Whether `pattern` matches the key, or a directory from which no hidden step leads to it."""
    reached = {0}
    for wanted in pattern:
        if wanted == "**":
            reached = {
                end for at in reached for end in range(at, len(steps) + 1) if _plain(steps[at:end], ".")
            }
        else:
            hidden = () if wanted.startswith(".") else "."
            ahead = (at for at in reached if at < len(steps) and not steps[at].startswith(hidden))
            reached = {at + 1 for at in ahead if fnmatch.fnmatchcase(steps[at], wanted)}
    return any(_plain(steps[at:], "._") for at in reached)


def _plain(steps: list[str], hiding: str) -> bool:
    return not any(step.startswith(tuple(hiding)) for step in steps)


def require_bucket(url: str) -> None:
    if kind(SCHEME + _path(url).partition("/")[0]) is None:
        raise OSError("there is no such bucket")


def open_object(url: str) -> BinaryIO:
    return io.BufferedReader(_Ranges(_client(url).open_input_file(_object(url))), _MOST_READ_BYTES)


class _Ranges(io.RawIOBase):
    """Each read is a request: small after a jump, as in Parquet, and growing while the reading runs on."""

    def __init__(self, file: Any) -> None:
        self._file, self._size = file, file.size()
        self._position, self._window = 0, _LEAST_READ_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position: int = offset + (0, self._position, self._size)[whence]
        if position != self._position:
            self._position, self._window = position, _LEAST_READ_BYTES
        return position

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._window, self._size - self._position)
        data = self._file.read_at(wanted, self._position) if wanted > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        self._window = min(4 * self._window, _MOST_READ_BYTES)
        return len(data)


def upload(content: IO[bytes], url: str) -> None:
    """Create or replace the object with all of `content`, or leave it as it was."""

    def send() -> None:
        content.seek(0)
        with _client(url).open_output_stream(_object(url), compression=None) as sink:
            while chunk := content.read(_UPLOAD_BYTES):
                sink.write(chunk)
                sink.flush()

    # Arrow cannot abandon a stream: unless a part has failed, closing it publishes what it holds. So the
    # upload runs where Ctrl-C cannot stop it half way.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(send).result()


def remove(url: str) -> None:
    _client(url).delete_file(_path(url))
