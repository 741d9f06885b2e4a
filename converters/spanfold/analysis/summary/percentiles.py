"""Exact percentiles of the calls' lengths.

They are in NumPy because DuckDB's take three times as long, and hold each length in memory several times.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints, integers
from spanfold.model.profile import Profile, scan
from spanfold.trees.records import TIMED, Floats

_COLUMNS = {"ns": "duration_ns", "cycles": "cycles"}


def lengths_of(profile: Profile, unit: str, path: Ints, entry_of_path: Ints) -> Iterator[tuple[Ints, Ints]]:
    """The entry and the length of each span and total whose path has an entry."""
    first = 0
    for batch in scan(profile, ["kind", _COLUMNS[unit]]) if (entry_of_path >= 0).any() else ():
        rows = np.flatnonzero(TIMED.test(batch))
        entry = entry_of_path[path[first : first + len(rows)]]
        first += len(rows)
        yield entry[entry >= 0], integers(batch[_COLUMNS[unit]])[rows[entry >= 0]].astype(np.int64)


def percentiles(parts: Iterable[tuple[Ints, Ints]], entries: int, most: int) -> pa.Table:
    """By nearest rank, for each entry that has a length. There are at `most` so many lengths."""
    # An entry and a length in one number sort many times faster than the two apart.
    bits = 63 - entries.bit_length()
    mask, packed, count = (1 << bits) - 1, np.empty(most, np.int64), 0
    longer: list[tuple[int, int]] = []
    for entry, length in parts:
        packed[count : count + len(entry)] = entry.astype(np.int64) << bits | np.minimum(length, mask)
        too_long = length >= mask
        longer += zip(entry[too_long].tolist(), length[too_long].tolist(), strict=True)
        count += len(entry)
    packed = packed[:count]
    packed.sort()
    bounds = np.searchsorted(packed, np.arange(entries + 1) << bits)
    found = np.flatnonzero(sizes := np.diff(bounds))

    def at(percent: int) -> Floats:
        places = bounds[found] + (sizes[found] * percent - 1) // 100
        values: Ints = packed[places] & mask
        if longer:  # these were capped, and are last in their entries
            capped = np.flatnonzero(packed & mask == mask)
            values[values == mask] = np.array(sorted(longer))[
                np.searchsorted(capped, places[values == mask]), 1
            ]
        return values.astype(np.float64)

    return pa.table({"entry": found, "p50": at(50), "p99": at(99)})
