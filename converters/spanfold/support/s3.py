"""Objects at `s3://` URLs, through Arrow's S3 client.

Failures are raised as `OSError`, but those of an open object as `SpanfoldError`: its reader would blame the
content.
"""

import fnmatch
import functools
import glob
import io
import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, BinaryIO

from spanfold.errors import SpanfoldError

SCHEME = "s3://"

# The pauses between attempts double from 50 ms, so these take about 13 s.
_ATTEMPTS = 10
_CONNECT_SECONDS, _STALL_SECONDS = 10, 60
_LEAST_READ_BYTES, _MOST_READ_BYTES = 1 << 18, 8 << 20
_UPLOAD_BYTES = 40 << 20
_DETAIL = re.compile(r"AWS Error ([A-Z_]+)[^:]*: (.*)")
_PASSING = re.compile(
    r"NETWORK_CONNECTION|SLOW_DOWN|UNAVAILABLE|INTERNAL_FAILURE|TIMEOUT|THROTTL|status 5|stops short"
)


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
    endpoint = given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(
        **({"endpoint_override": endpoint} if endpoint else {"region": fs.resolve_s3_region(bucket)}),
        retry_strategy=fs.AwsDefaultS3RetryStrategy(_attempts() - 1),  # it counts only the retries
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_STALL_SECONDS,
    )


def _attempts() -> int:
    wanted = os.environ.get("AWS_MAX_ATTEMPTS") or str(_ATTEMPTS)
    if not re.fullmatch(r"[1-9][0-9]{0,5}", wanted):
        raise SpanfoldError(f"AWS_MAX_ATTEMPTS is {wanted!r}; set it to a number from 1, such as {_ATTEMPTS}")
    return int(wanted)


def cause(error: OSError) -> str:
    """Arrow's message without the request that it repeats, if the error is from S3."""
    found = _DETAIL.search(str(error))
    return f"{found[1].lower().replace('_', ' ')} ({found[2].rstrip('.')})" if found else str(error)


def advice(error: OSError) -> str:
    if _PASSING.search(str(error)):
        return "check that the server is up and try again, or raise AWS_MAX_ATTEMPTS"
    return "check the URL and the AWS_ environment variables"


def kind(url: str) -> str | None:
    """What is there: "file", "directory" or None."""
    return {"File": "file", "Directory": "directory"}.get(_client(url).get_file_info(_path(url)).type.name)


def version(url: str) -> str:
    """A value that changes with the object's content."""
    with _client(url).open_input_file(_path(url)) as file:
        return _version(file)


def _version(file: Any) -> str:
    return f"{file.size()} {file.metadata().get('ETag')}"


def below(url: str) -> list[str]:
    """The keys of all objects below `url`, relative to it."""
    from pyarrow import fs

    found = _client(url).get_file_info(fs.FileSelector(_path(url), recursive=True, allow_not_found=True))
    return [entry.path[len(_path(url)) + 1 :] for entry in found if entry.is_file]


def is_many(url: str) -> bool:
    """Whether `url` is a prefix or a glob, and not the name of one object."""
    found = kind(url)
    return found == "directory" or (found is None and (url.endswith("/") or glob.has_magic(url)))


def matching(url: str) -> list[str]:
    """The objects below a prefix or matched by a glob, by the rules for a directory on disk."""
    steps = _path(url).split("/")
    wild = [] if kind(url) else [at for at, step in enumerate(steps) if glob.has_magic(step)]
    fixed = min(wild, default=len(steps))
    root = SCHEME + "/".join(steps[:fixed])
    return [f"{root}/{key}" for key in below(root) if _matches(key.split("/"), steps[fixed:])]


def _matches(steps: list[str], pattern: list[str]) -> bool:
    """Whether `pattern` matches the key, or a directory from which no hidden step leads to it."""
    if not pattern:
        return not any(step.startswith((".", "_")) for step in steps)
    wanted, *rest = pattern
    visible = bool(steps) and (wanted.startswith(".") or not steps[0].startswith("."))
    if wanted == "**":
        return _matches(steps, rest) or (visible and _matches(steps[1:], pattern))
    return visible and fnmatch.fnmatchcase(steps[0], wanted) and _matches(steps[1:], rest)


def require_bucket(url: str) -> None:
    """Finds a mistyped bucket before long work. Credentials that are limited to a prefix may not ask."""
    try:
        if kind(SCHEME + _path(url).partition("/")[0]) is None:
            raise OSError("there is no such bucket")
    except OSError as error:
        if "ACCESS_DENIED" not in str(error):
            raise


def open_object(url: str) -> BinaryIO:
    return io.BufferedReader(_Ranges(url), _MOST_READ_BYTES)


class _Ranges(io.RawIOBase):
    """Each read is a request: small after a jump, as in Parquet, and growing while the reading runs on."""

    def __init__(self, url: str) -> None:
        self._url, self._file = url, _client(url).open_input_file(_object(url))
        self._size, self._version = self._file.size(), _version(self._file)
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
        count = max(0, min(len(buffer), self._window, self._size - self._position))
        try:
            if count:
                self._fill(memoryview(buffer)[:count])
        except OSError as error:
            reason = cause(error).partition("\n")[0]
            raise SpanfoldError(f"{self._url}: cannot read it: {reason}; {advice(error)}") from error
        self._position += count
        self._window = min(4 * self._window, _MOST_READ_BYTES)
        return count

    def _fill(self, buffer: memoryview) -> None:
        """Arrow calls a short reply whole, so the last byte is marked, to see whether it is written.

        The mark changes with each attempt, as it may happen to be the right byte.
        """
        for attempt in range(max(2, _attempts())):
            buffer[-1] = mark = 0xF9 ^ attempt % 2
            try:
                self._file.seek(self._position)
                count = self._file.readinto(buffer)
            except OSError as error:
                if not _PASSING.search(str(error)):  # a shorter object has no such range
                    self._check_version()
                raise
            self._check_version()
            if count == len(buffer) and buffer[-1] != mark:
                return
        raise OSError(f"the server's reply stops short after byte {self._position:,} of {self._size:,}")

    def _check_version(self) -> None:
        """Arrow cannot send If-Match, so the ETag is asked for after each read, before its bytes are used."""
        try:
            unchanged = version(self._url) == self._version
        except FileNotFoundError:
            unchanged = False
        if not unchanged:
            raise SpanfoldError(f"{self._url}: the object changed while it was being read; read it again")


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
        pool.submit(lambda: None).result()  # a pool does not wait for a thread whose start was interrupted
        pool.submit(send).result()


def remove(url: str) -> None:
    _client(url).delete_file(_path(url))


def move(url: str, new_url: str) -> None:
    _client(url).move(_path(url), _path(new_url))
