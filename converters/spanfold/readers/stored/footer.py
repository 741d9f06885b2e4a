"""What a Parquet file's footer says without its rows: which row groups to read."""

from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.model.profile import Bounds


class Footer:
    def __init__(self, file: pa.NativeFile, metadata: pq.FileMetaData) -> None:
        self._file, self._metadata = file, metadata
        self._known: dict[str, list[pq.ColumnChunkMetaData]] = {}
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        if sum(sizes) != metadata.num_rows or min(sizes, default=0) < 0:
            raise pa.ArrowInvalid("its row groups do not add up to its rows")

    @cached_property
    def _columns(self) -> list[str]:
        return [column.path for column in self._metadata.schema]

    def groups_within(self, within: Bounds) -> list[int]:
        """The row groups that may have a row inside the bounds."""
        ruled_out = {
            group
            for name, (low, high) in within.items()
            for group, chunk in enumerate(self._chunks(name))
            if (known := chunk.statistics) is not None
            and (
                known.null_count == chunk.num_values
                or (known.has_min_max and (known.max < low or known.min > high))
            )
        }
        return [group for group in range(self._metadata.num_row_groups) if group not in ruled_out]

    def _chunks(self, name: str) -> list[pq.ColumnChunkMetaData]:
        if name not in self._known and name in self._columns:
            # On a damaged footer `column` aborts the process, while planning a read raises an error.
            planner = pq.ParquetFile(self._file, metadata=self._metadata, pre_buffer=True)
            next(planner.iter_batches(1, columns=[name], use_threads=False), None)
            groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
            chunks = [group.column(self._columns.index(name)) for group in groups]
            kind = self._metadata.schema.column(self._columns.index(name)).physical_type
            if any(chunk.physical_type != kind for chunk in chunks):  # on which `statistics` aborts
                raise pa.ArrowInvalid(f"column {name} has two types")
            self._known[name] = chunks
        return self._known.get(name, [])
