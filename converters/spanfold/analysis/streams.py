"""A profile's records as streams that DuckDB can scan, with only the rows and columns that a query needs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints, Mask, integers, is_any, labels, nullable
from spanfold.model.cache import retyped
from spanfold.model.columns import DEVICE_WORK, LABEL
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.producers import kernels
from spanfold.trees.labels import Labels, gathered
from spanfold.trees.records import TIMED

Batches = Callable[[], Iterable[pa.RecordBatch]]


class Choice(NamedTuple):
    """Some of the records. DuckDB takes far longer to pass over a row than NumPy does.

    `test` gets a batch with the columns in `reads`, and each row's number among the spans and totals, or -1.
    """

    reads: tuple[str, ...]
    test: Callable[[pa.RecordBatch, Ints], Mask]


ALL = Choice((), lambda batch, _: np.ones(len(batch), np.bool_))


def with_role(*roles: str) -> Choice:
    return Choice(("role",), lambda batch, _: is_any(batch["role"], *roles))


def on_paths(path: Ints, wanted: Mask) -> Choice:
    """From the `path` of each span and total, and which paths are `wanted`."""
    chosen = np.append(gathered(wanted, path), False)
    return Choice((), lambda _, rows: chosen[rows])


def launching(profile: Profile) -> Choice:
    """The records whose id is that of a launch, in any source."""
    named = [integers(batch["launch_id"].drop_null()) for batch in scan(profile, ["launch_id"])]
    launches = np.concatenate([np.empty(0, np.int64), *named])

    def test(batch: pa.RecordBatch, _: Ints) -> Mask:
        ids = integers(batch["id"])
        return np.isin(ids, launches[(launches >= ids.min()) & (launches <= ids.max())])

    return Choice(("id",), test)


class RecordColumn(NamedTuple):
    """A column that is not stored. `make` gets what the `test` of a `Choice` does."""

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
    choice: Choice = ALL,
    unread: Collection[str] = (),
) -> tuple[pa.Schema, Batches]:
    """The stored `columns`, of which the `unread` are left null, and the `walked` ones."""
    walked = walked or {}
    stored = [schema_of(profile).field(name) for name in columns or ["kind"] if name not in walked]
    schema = pa.schema([*stored, *((name, each.type) for name, each in walked.items())])
    read = [*choice.reads, *(name for each in walked.values() for name in each.reads)]
    read += [field.name for field in stored if field.name not in unread]

    def numbered(names: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, Ints]]:
        first = 0
        for batch in scan(profile, ["kind", *names]):
            timed = np.flatnonzero(TIMED.test(batch))
            numbers = np.full(len(batch), -1, np.int32)
            numbers[timed] = np.arange(first, first + len(timed), dtype=np.int32)
            first += len(timed)
            yield batch, numbers

    def batches() -> Iterator[pa.RecordBatch]:
        # `args` is slow to read, so it is worth a look at whether any row is chosen.
        if "args" in read and not any(choice.test(*each).any() for each in numbered(choice.reads)):
            return
        for batch, numbers in numbered(read):
            if not (chosen := choice.test(batch, numbers)).all():
                kept = np.flatnonzero(chosen)
                batch, numbers = batch.take(kept), numbers[kept]
            made = dict(zip(batch.schema.names, batch.columns, strict=True))
            made |= {name: each.make(batch, numbers) for name, each in walked.items()}
            arrays = [
                retyped(made[each.name], each.type) if each.name in made else pa.nulls(len(batch), each.type)
                for each in schema
            ]
            yield pa.record_batch(arrays, schema)

    return schema, batches
