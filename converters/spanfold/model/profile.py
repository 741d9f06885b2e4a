"""The one thing that readers make and that writers and analyses take."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import pyarrow as pa

from spanfold.model.arrays import integers, labels
from spanfold.model.columns import COMPACT, LABEL, Scanner, plain, table_schema
from spanfold.model.columns import Bounds as Bounds
from spanfold.model.counting import Counting
from spanfold.model.header import Header

_JOINED_BYTES = 16 << 20


class Profile:
    """A header and a table of records, which may be larger than memory.

    Get one from `spanfold.read` or `spanfold.Builder`; the constructor is not public.
    """

    def __init__(
        self,
        header: Header,
        scanner: Scanner,
        *,
        schema: pa.Schema = COMPACT,
        rows: int | None = None,
        inputs: frozenset[str] = frozenset(),
        stored: bool = False,
        counted: bool = False,
    ) -> None:
        self.header = header
        # A scanner is `counted` if its `counted_ns`, `counted_cycles` and `lane` are right for its rows.
        self._scanner = scanner if counted else Counting(header, scanner).scan
        self._schema = schema
        self._rows = rows
        self._inputs = inputs
        self._stored = stored

    @cached_property
    def table(self) -> pa.Table:
        """Every record, in memory."""
        return pa.Table.from_batches(map(plain, scan(self)), table_schema(self._schema))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(table_schema(self._schema), map(plain, scan(self)))
        return reader.__arrow_c_stream__(requested_schema)

    def write(
        self,
        path: str | os.PathLike[str],
        *,
        to: str | None = None,
        clock_mhz: float | None = None,
        measure: str | None = None,
        group_tracks: bool = False,
        labels: Mapping[str, str | int | float] | None = None,
    ) -> None:
        """Write the format that `to` or the suffix of `path` names, replacing the file only on success.

        `clock_mhz` is the rate at which Perfetto and Chrome output draw cycles. `measure` is what folded
        stacks hold and pprof shows first, such as `wall` or `cycles`. `group_tracks` puts Perfetto's tracks
        in one ordered group, and not in processes and threads. `labels` are added to each source.
        """
        from spanfold.writers import write

        paths = [os.fspath(path)]
        write(
            self, paths, to=to, clock_mhz=clock_mhz, measure=measure, group_tracks=group_tracks, labels=labels
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Profile):
            return NotImplemented
        described = (self.header.sources, self.header.tracks) == (other.header.sources, other.header.tracks)
        return described and bool(self.table.equals(other.table))

    def __repr__(self) -> str:
        producers = ", ".join(dict.fromkeys(source.producer for source in self.header.sources))
        return f"<Profile of {producers or 'nothing'}: {len(self.header.tracks)} tracks>"

    def _repr_html_(self) -> str:
        from spanfold.report.notebook import profile_html

        return profile_html(self)


def scan(
    profile: Profile, columns: Sequence[str] | None = None, within: Bounds | None = None
) -> Iterator[pa.RecordBatch]:
    """The records as compact batches, none of them empty. A profile can be scanned any number of times.

    `within` lets storage skip whole batches that have no row inside the bounds; rows are not filtered.
    A column that is named twice comes once.
    """
    wanted = list(dict.fromkeys(columns or profile._schema.names))
    asked = list(dict.fromkeys("source_id" if name == "labels" else name for name in wanted))
    texts = {source.id: source.labels for source in profile.header.sources if source.labels}
    for batch in profile._scanner(asked, within or {}):
        if batch.num_rows and "labels" in wanted:
            columns = [_labels(batch, texts) if name == "labels" else batch[name] for name in wanted]
            yield pa.record_batch(columns, names=wanted)
        elif batch.num_rows:
            yield batch if batch.schema.names == wanted else batch.select(wanted)


def _labels(batch: pa.RecordBatch, by_source: dict[str, str]) -> pa.Array:
    if not by_source:
        return pa.nulls(batch.num_rows, LABEL)
    sources = batch["source_id"]
    return labels(integers(sources.indices, -1), list(map(by_source.get, sources.dictionary.to_pylist())))


def coalesced(batches: Iterable[pa.RecordBatch], most_rows: int) -> Iterator[pa.RecordBatch]:
    """The same rows, with small batches joined up to `most_rows`. A batch may then have several sources."""
    small: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        if small and (rows + batch.num_rows > most_rows or size > _JOINED_BYTES):
            yield pa.concat_batches(small)
            small, rows, size = [], 0, 0
        if not small and batch.num_rows > most_rows // 2:
            yield batch
            continue
        small.append(batch)
        rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
    if small:
        yield pa.concat_batches(small)


def schema_of(profile: Profile) -> pa.Schema:
    """The compact schema, followed by any columns that this release does not know."""
    return profile._schema


def known_rows(profile: Profile) -> int | None:
    """The number of records, if it is known without a scan."""
    return profile._rows


def inputs_of(profile: Profile) -> frozenset[str]:
    """The identities of the files that the profile was read from, which no writer may replace."""
    return profile._inputs


def is_stored(profile: Profile) -> bool:
    """Whether the header was read from one of spanfold's own formats."""
    return profile._stored


def derive(
    profile: Profile,
    *,
    header: Header | None = None,
    scanner: Scanner | None = None,
    inputs: Iterable[str] = (),
    rows: int | None = None,
    counted: bool = False,
) -> Profile:
    """`profile` with another header or other records, which are counted anew unless they are `counted`."""
    return Profile(
        header or profile.header,
        scanner or profile._scanner,
        schema=profile._schema,
        rows=rows if scanner else profile._rows,
        inputs=profile._inputs.union(inputs),
        stored=profile._stored,
        counted=counted or not scanner,
    )


def with_columns(
    profile: Profile,
    makers: Mapping[str, Callable[[pa.RecordBatch], pa.Array]],
    reads: Sequence[str] = (),
    counted: bool = False,
) -> Profile:
    """`profile` with some columns made anew, each from a batch that has the old one and those in `reads`."""

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        unchanged = {name: bounds for name, bounds in within.items() if name not in makers}
        for batch in scan(profile, [*columns, *reads], unchanged):
            made = [makers[name](batch) if name in makers else batch[name] for name in columns]
            yield pa.record_batch(made, names=list(columns))

    return derive(profile, scanner=scanner, rows=profile._rows, counted=counted)
