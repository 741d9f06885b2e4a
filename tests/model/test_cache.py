import numpy as np
import pyarrow as pa

import spanfold
from spanfold.model import cache
from spanfold.model.columns import plain
from spanfold.model.profile import derive, scan
from tests.support import FIXTURES


def test_cached_columns_are_the_profiles_however_its_scans_are_batched(monkeypatch):
    monkeypatch.setattr(cache, "_MOST_ROWS_WITH_ARGS", 0)
    monkeypatch.setattr(cache, "_SMALL_SOURCE", 0)
    monkeypatch.setattr(cache, "BATCH_ROWS", 500)
    whole, random = spanfold.read(FIXTURES / "gpu/train"), np.random.default_rng(0)

    def uneven(columns, within):
        for batch in scan(whole, columns):
            size = int(random.integers(100, 700))
            yield from (batch.slice(first, size) for first in range(0, len(batch), size))

    held = cache.cached(derive(whole, scanner=uneven, counted=True))
    for columns in (
        ["name", "start_ns"],
        ["duration_ns", "name", "lane", "cost"],
        ["step", "start_ns", "id"],
    ):
        found = pa.Table.from_batches(map(plain, scan(held, columns)))
        assert found.to_pydict() == whole.table.select(columns).to_pydict()
