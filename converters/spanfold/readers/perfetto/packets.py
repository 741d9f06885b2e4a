"""A trace's packets, a block at a time, with compressed ones replaced by those that they hold."""

import zlib
from collections.abc import Iterator

import numpy as np

from spanfold.errors import SpanfoldError
from spanfold.model.header import Notices
from spanfold.readers.binary.wire import NESTED, Messages, Slices, WireError, field_starts, read_varints
from spanfold.readers.input import Input
from spanfold.readers.perfetto.interned import LimitError
from spanfold.support import limits
from spanfold.support.perfetto_fields import TRACE_PACKET, Packet

BLOCK_BYTES = 2 << 20
_TAG = TRACE_PACKET << 3 | NESTED
_PACKETS_TO_SNIFF = 3
_TELLING = (Packet.CLOCK_SNAPSHOT, Packet.TIMESTAMP, Packet.SEQUENCE, Packet.EVENT, Packet.TRACK, Packet.ZSTD)


def _framed(content: bytes) -> tuple[Slices, int]:
    """The whole packets at the start of `content`, and where they end."""
    data = np.frombuffer(content, np.uint8)
    starts = field_starts(data, 0, len(data))
    starts = starts[: np.argmax(np.append(data[starts] != _TAG, True))]
    size, body = read_varints(data, starts + 1)
    whole = int(np.argmax(np.append((body < 0) | (size < 0) | (size > len(data) - body), True)))
    end = (body + size)[:whole]
    return Slices(data, body[:whole], end), int(end[-1]) if whole else 0


def starts_soundly(head: bytes) -> bool:
    packets, end = _framed(head)
    try:
        _, fields = Messages(packets.take(slice(_PACKETS_TO_SNIFF))).fields()
    except WireError:
        return False
    return bool(np.isin(fields, _TELLING).any()) and (packets.rows > 1 or head[end : end + 1] in b"\x0a")


class Packets:
    def __init__(self, source: Input, notices: Notices) -> None:
        self._source, self._notices = source, notices
        self._inflated = 0
        # The bytes of the file that the block in hand is from.
        self._start = self._end = 0

    def damaged(self, cause: str = "a packet is not sound protobuf") -> SpanfoldError:
        start, end = self._start, self._end
        place = f"bytes {start:,} to {end:,}" if start < end else f"byte {end:,}"
        return self._source.error(f"the trace is damaged: {cause}; copy or record it again", place)

    def blocks(self) -> Iterator[Messages]:
        pending, wanted = bytearray(), BLOCK_BYTES
        for chunk in self._source.chunks():
            pending += chunk
            if len(pending) >= wanted:
                yield from self._take(pending)
                wanted = max(BLOCK_BYTES, 2 * len(pending))
        yield from self._take(pending)
        if pending or self._source.damage:
            if not self._end:
                raise self._source.error("the file is cut short before its first whole packet; copy it again")
            cause = self._source.damage or "the file is cut short"
            self._notices.add("cut-short", f"{cause}; its whole packets are kept", f"byte {self._end:,}")

    def _take(self, pending: bytearray) -> Iterator[Messages]:
        packets, end = _framed(bytes(pending))
        self._start, self._end = self._end, self._end + end
        del pending[:end]
        if pending and pending[0] != _TAG and pending.count(0) < len(pending):
            self._start = self._end
            raise self.damaged("no packet starts here")
        if len(pending) > limits.EVENT_BYTES:
            raise LimitError(f"a packet holds over {limits.EVENT_BYTES // limits.MIB} MiB")
        block = Messages(packets)
        if (block.has(Packet.COMPRESSED, NESTED) | block.has(Packet.ZSTD, NESTED)).any():
            yield from self._expanded(block, packets)
        elif block.rows:
            yield block

    def _expanded(self, block: Messages, packets: Slices) -> Iterator[Messages]:
        is_zstd = block.has(Packet.ZSTD, NESTED)
        streams = block.nested(Packet.COMPRESSED), block.nested(Packet.ZSTD)
        content, done, data = bytearray(), 0, packets.data.data
        for row in np.flatnonzero(block.has(Packet.COMPRESSED, NESTED) | is_zstd).tolist():
            content += data[done : packets.end[row - 1] if row else 0]
            stream, done = streams[int(is_zstd[row])], packets.end[row]
            content += self._inflate(data[stream.start[row] : stream.end[row]], is_zstd[row])
            if len(content) >= BLOCK_BYTES:
                yield from self._inner(bytes(content))
                content.clear()
        yield from self._inner(bytes(content + data[done : packets.end[-1]]))

    def _inner(self, content: bytes) -> Iterator[Messages]:
        packets, end = _framed(content)
        if end < len(content):
            raise self.damaged("a compressed packet does not hold whole packets")
        cuts = np.unique(np.searchsorted(packets.end, np.arange(0, end, 2 * BLOCK_BYTES), "right"))
        for rows in map(slice, cuts, [*cuts[1:], None]):
            block = Messages(packets.take(rows))
            if (block.has(Packet.COMPRESSED, NESTED) | block.has(Packet.ZSTD, NESTED)).any():
                raise self.damaged("a compressed packet holds another")
            yield block

    def _inflate(self, stream: memoryview, is_zstd: bool) -> bytes:
        from spanfold.support.zstd import zstd

        inflater = zstd.ZstdDecompressor() if is_zstd else zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            content: bytes = inflater.decompress(stream, limits.EVENT_BYTES + 1)
        except (zlib.error, zstd.ZstdError) as error:
            raise self.damaged("a compressed packet cannot be inflated") from error
        if len(content) > limits.EVENT_BYTES:
            raise LimitError(f"a packet holds over {limits.EVENT_BYTES // limits.MIB} MiB")
        if not inflater.eof:
            raise self.damaged("a compressed packet ends early")
        self._inflated += len(content)
        stored = min(self._end, self._source.stored_bytes or self._end)
        if self._inflated > max(limits.EXPANSION_GRACE_BYTES, limits.EXPANSION * stored):
            raise self._source.error(
                f"its packets expand to over {limits.EXPANSION} times their size; if they should, run "
                "`traceconv decompress_packets` first"
            )
        return content
