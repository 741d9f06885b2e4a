"""Perfetto's protobuf: track events, PyTorch's GPU packets, rocprofv3's traces and spanfold's own.

`packets` frames and inflates, `sequences` and `clocks` give each packet its state and time, and `interned`
its texts. `events` and `gpu` add them to a timeline. Descriptors may come late, so `tracks`, `slices`,
`producers` and `rows` finish the work at the end. `reader` goes through the file.
"""

import contextlib
import re
import zlib
from typing import TYPE_CHECKING

from spanfold.readers.input import HEAD_BYTES, Input, Options
from spanfold.support.varint import LENGTH

if TYPE_CHECKING:
    from spanfold.model.profile import Profile

_COMPRESSED = re.compile(rb"\x0a%b\x92\x03%b" % (LENGTH, LENGTH))
# A packet of spanfold's own or, from release 1.0, the group that holds all tracks.
_OWN = re.compile(
    rb"\x0a%b(?:[\x82\x8a]\xb5\x0a|\xe2\x03%b\x08\x01\x12%b[^\n]*profile)" % (LENGTH, LENGTH, LENGTH)
)
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def recognise(source: Input) -> bool:
    """There is no magic number, so the first packets must be sound."""
    if not source.head.startswith(b"\x0a") or not _NOT_TEXT.search(source.head):
        return False
    from spanfold.readers.perfetto.packets import starts_soundly

    return bool(_COMPRESSED.match(source.head)) or starts_soundly(source.head)


def is_own(head: bytes) -> bool:
    return bool(own_start(head))


def own_start(head: bytes) -> bytes:
    """The first packets of the file that starts so, if spanfold wrote it."""
    with contextlib.suppress(zlib.error):
        if found := _COMPRESSED.match(head):
            start = zlib.decompressobj().decompress(head[found.end() :], HEAD_BYTES)
            return start if _OWN.match(start) else b""
    return b""


def read(source: Input, options: Options) -> "Profile":
    if not source.head.startswith(b"\x0a"):
        raise source.error("it is not Perfetto's protobuf; leave out --from")
    from spanfold.readers.perfetto.reader import read_trace

    return read_trace(source, options)
