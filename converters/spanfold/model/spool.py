"""Record batches set aside so that they can be scanned again."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from spanfold.model.columns import COMPACT
from spanfold.model.header import Header
from spanfold.model.profile import Bounds, Profile
from spanfold.support.scratch import Scratch


class Spool:
    """Holds compact batches in scratch space, which several spools may share."""

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch] = (),
        schema: pa.Schema = COMPACT,
        scratch: Scratch | None = None,
    ) -> None:
        self.rows = 0
        self._schema = schema
        self._scratch = scratch or Scratch()
        self._extents: list[slice] = []
        for batch in batches:
            self.append(batch)

    def append(self, batch: pa.RecordBatch) -> None:
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        start = self._scratch.size
        self._scratch.append(memoryview(sink.getvalue()))
        self._extents.append(slice(start, self._scratch.size))
        self.rows += batch.num_rows

    def scan(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        fields = sorted(map(self._schema.get_field_index, columns))
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        for extent in self._extents:
            yield from pa.ipc.open_stream(pa.py_buffer(self._scratch.view()[extent]), options=options)

    def profile(self, header: Header) -> Profile:
        return Profile(header, self.scan, schema=self._schema, rows=self.rows)
