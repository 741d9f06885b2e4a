"""gzip and zstd, a piece at a time, keeping all that comes before a break."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

from spanfold.support import limits

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


def is_compressed(start: bytes) -> bool:
    return start.startswith((_GZIP, _ZSTD))


def decompressed(
    stored: Iterator[bytes], chunk_bytes: int, refusal: Callable[[str], Exception]
) -> Generator[bytes, None, str]:
    """Yields the content, and returns why it ended early, if it did.

    The libraries' file objects drop what they hold when a stream breaks, and a killed job's trace needs it.
    """
    data = next(stored)
    create, failure = _gzip() if data.startswith(_GZIP) else _zstd()
    member, consumed, produced = create(), len(data), 0
    while True:
        try:
            chunk = member.decompress(data, chunk_bytes)
        except failure:
            return "the compressed data is damaged"
        produced += len(chunk)
        if produced > max(limits.EXPANSION_GRACE_BYTES, limits.EXPANSION * consumed):
            raise refusal(
                f"expands to over {limits.EXPANSION} times its size; if it should, decompress it first"
            )
        if chunk:
            yield chunk
        data = member.unused_data.lstrip(b"\0") if member.eof else b""
        if not data and (member.eof or (member.needs_input and not chunk)):
            data = next(stored, b"")
            consumed += len(data)
            if not data:
                return "" if member.eof else "the compressed data is cut short"
        if member.eof:
            member = create()


def _gzip() -> tuple[Any, Any]:
    from isal import igzip_lib

    return lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP), igzip_lib.IsalError


def _zstd() -> tuple[Any, type[Exception]]:
    from spanfold.support.zstd import zstd

    return zstd.ZstdDecompressor, zstd.ZstdError
