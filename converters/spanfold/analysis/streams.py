"""A profile's records as streams that DuckDB can scan, with only the rows and columns that a query needs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import Ints, integers, is_any, labels, nullable
from spanfold.model.columns import DEVICE_WORK, LABEL
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.producers import kernels
from spanfold.trees.labels import Labels
from spanfold.trees.records import TIMED

Batches = Callable[[], Iterable[pa.RecordBatch]]

# The streams, and the roles of their records. DuckDB takes far longer to pass over a row than NumPy does.
ROLES = {
    "records": (),
    "device_records": DEVICE_WORK,
    "runtime_records": ("runtime",),
    "operator_records": ("operator",),
    "memory_records": ("memory",),
}


class RecordColumn(NamedTuple):
    """A column that is not stored. `make` gets a batch with the columns in `reads`, and each row's number
    among the spans and totals, or -1.
    """

    type: pa.DataType
    reads: tuple[str, ...]
    make: Callable[[pa.RecordBatch, Ints], pa.Array]


def of_timed(values: Ints) -> RecordColumn:
    """From a number, or -1, for each span and total."""
    if not len(values):
        return RecordColumn(pa.int32(), (), lambda batch, _: pa.nulls(len(batch), pa.int32()))
    return RecordColumn(pa.int32(), (), lambda _, rows: _numbers(values, rows))


def _numbers(values: Ints, rows: Ints) -> pa.Array:
    return nullable(np.where(rows < 0, -1, values[rows]).astype(np.int32, copy=False), -1)


class _WorkTypes(dict[tuple[str, str | None], int]):
    """Tells `compute`, `communication` and `copy` by role and name, matching each name once."""

    def of(self, batch: pa.RecordBatch, _: Ints) -> pa.Array:
        types = np.full(len(batch), -1)
        for role in DEVICE_WORK:
            if len(rows := np.flatnonzero(is_any(batch["role"], role))):
                name = Labels.from_arrow(
                    labels(integers(batch["name"].indices, -1)[rows], batch["name"].dictionary)
                )
                if new := [each for each in name.texts if (role, each) not in self]:
                    found = np.select([kernels.is_copy(new, role), kernels.is_communication(new)], [2, 1])
                    self.update({(role, each): code for each, code in zip(new, found.tolist(), strict=True)})
                types[rows] = np.array([self[role, each] for each in name.texts])[name.codes]
        return labels(types, ["compute", "communication", "copy"])


def work_types() -> RecordColumn:
    return RecordColumn(LABEL, ("role", "name"), _WorkTypes().of)


def records(
    profile: Profile,
    columns: Sequence[str],
    walked: Mapping[str, RecordColumn] | None = None,
    roles: Sequence[str] = (),
    unread: Collection[str] = (),
) -> tuple[pa.Schema, Batches]:
    """The stored `columns`, of which the `unread` are left null, and the `walked` ones."""
    walked = walked or {}
    stored = [schema_of(profile).field(name) for name in columns or ["kind"] if name not in walked]
    schema = pa.schema([*stored, *((name, each.type) for name, each in walked.items())])
    read = ["kind", *["role"] * bool(roles), *(name for each in walked.values() for name in each.reads)]
    read += [field.name for field in stored if field.name not in unread]

    def batches() -> Iterator[pa.RecordBatch]:
        # `args` is slow to read, so it is worth a look at the roles alone.
        if (
            roles
            and "args" in read
            and not any(is_any(each["role"], *roles).any() for each in scan(profile, ["role"]))
        ):
            return
        first = 0
        for batch in scan(profile, list(dict.fromkeys(read))):
            timed = TIMED.test(batch)
            numbers = np.where(timed, np.cumsum(timed) + (first - 1), -1) if walked else np.empty(0, np.int64)
            first += int(np.count_nonzero(timed))
            if roles:
                kept = np.flatnonzero(is_any(batch["role"], *roles))
                batch, numbers = batch.take(kept), numbers[kept] if walked else numbers
            made = dict(zip(batch.schema.names, batch.columns, strict=True))
            made |= {name: each.make(batch, numbers) for name, each in walked.items()}
            arrays = [
                made[each.name] if each.name in made else pa.nulls(len(batch), each.type) for each in schema
            ]
            yield pa.record_batch(arrays, schema)

    return schema, batches


class Stream:
    """Batches that can be scanned any number of times. Why a scan was refused is added to `refusals`."""

    def __init__(self, schema: pa.Schema, batches: Batches, refusals: list[SpanfoldError]) -> None:
        self._schema, self._batches, self._refusals = schema, batches, refusals

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._checked()).__arrow_c_stream__()

    def _checked(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._batches()
        except SpanfoldError as error:
            self._refusals.append(error)
            raise
