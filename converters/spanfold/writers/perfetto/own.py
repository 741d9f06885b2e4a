"""The packets from which spanfold reads its own output back. Perfetto skips them."""

import io
from typing import Any, BinaryIO

import pyarrow as pa

from spanfold.model.header import header_to_json
from spanfold.model.profile import Profile
from spanfold.support.perfetto_fields import OWN, OWN_RECORDS, TRACE_PACKET
from spanfold.writers.flame.drawing import Drawing
from spanfold.writers.perfetto.sequence import CHUNK_BYTES, compressed
from spanfold.writers.wire import nested


def describe(profile: Profile, shift: int, sink: BinaryIO) -> None:
    """For a timeline, its header and how much later it is drawn. For a drawing, its records as Parquet."""
    if isinstance(profile, Drawing):
        from spanfold.writers import parquet

        with io.BufferedWriter(_Packets(OWN_RECORDS, sink), CHUNK_BYTES) as stream:
            parquet.write(profile.original, stream)
    else:
        with io.BufferedWriter(_Packets(OWN, sink), CHUNK_BYTES) as stream:
            stream.write(b'{"shiftNs":%d,"header":%b}' % (shift, header_to_json(profile.header)))


class _Packets(io.RawIOBase):
    """A file whose bytes go into one field of successive packets."""

    def __init__(self, field: int, sink: BinaryIO) -> None:
        self._field, self._sink = field, sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        part = bytes(data[:CHUNK_BYTES])
        self._sink.write(compressed(pa.array([nested(TRACE_PACKET, nested(self._field, part))])))
        return len(part)
