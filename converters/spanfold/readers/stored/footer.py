"""What a Parquet file's footer says without its rows: which row groups to read."""

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.model.profile import Bounds
from spanfold.readers.stored.access import StoredFile


class Footer:
    def __init__(self, file: StoredFile) -> None:
        # Format 1.0 set no bound on the header, so it may pass Arrow's default limit.
        self.parsed = pq.ParquetFile(file.open(), thrift_string_size_limit=min(file.size, 2**31 - 1))
        self._file, self.metadata = file, self.parsed.metadata
        self._known: dict[str, list[pq.ColumnChunkMetaData]] = {}
        self._groups = list(map(self.metadata.row_group, range(self.metadata.num_row_groups)))
        self.sizes = [group.num_rows for group in self._groups]
        if sum(self.sizes) != self.metadata.num_rows or min(self.sizes, default=0) < 0:
            raise pa.ArrowInvalid("its row groups do not add up to its rows")

    def groups_within(self, within: Bounds) -> list[int]:
        """The row groups that may have a row inside the bounds."""
        groups = list(range(len(self.sizes)))
        for name, bounds in within.items():
            if chunks := self._chunks(name):
                groups = [group for group in groups if _may_hold(chunks[group], *bounds)]
        return groups

    def _chunks(self, name: str) -> list[pq.ColumnChunkMetaData]:
        if name not in self._known and name in (paths := [column.path for column in self.metadata.schema]):
            # On a damaged footer `column` aborts the process, while planning a read raises an error.
            planner = pq.ParquetFile(self._file.open(), metadata=self.metadata, pre_buffer=True)
            next(planner.iter_batches(1, columns=[name], use_threads=False), None)
            chunks = [group.column(paths.index(name)) for group in self._groups]
            kind = self.metadata.schema.column(paths.index(name)).physical_type
            if any(chunk.physical_type != kind for chunk in chunks):  # on which `statistics` aborts
                raise pa.ArrowInvalid(f"column {name} has two types")
            self._known[name] = chunks
        return self._known.get(name, [])


def _may_hold(chunk: pq.ColumnChunkMetaData, low: int, high: int) -> bool:
    if (known := chunk.statistics) is None:
        return True
    is_outside = known.has_min_max and (known.max < low or known.min > high)
    return known.null_count != chunk.num_values and not is_outside
