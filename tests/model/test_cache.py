import numpy as np
import pyarrow as pa
import pytest

import spanfold
from spanfold.analysis import catalog
from spanfold.analysis.database import Database
from spanfold.model import cache
from spanfold.model.columns import plain
from spanfold.model.profile import derive, scan
from tests.edit.cut.inputs import in_batches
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


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
def test_narrow_columns_change_no_table(monkeypatch):
    """Only large profiles are narrowed. In small batches, a column's width differs from one to the next."""
    profile = in_batches(spanfold.read(FIXTURES / "gpu/train"), 100)

    def tables():
        database = Database(profile)
        sums = {by: spanfold.summary(profile, by=by) for by in (None, "op", "shape", "module")}
        return sums | {by: database.table(by) for by in catalog.TABLES}

    wide = tables()
    monkeypatch.setattr(cache, "_MOST_ROWS_WITH_ARGS", 0)
    monkeypatch.setattr(cache, "BATCH_ROWS", 100)
    assert next(scan(cache.cached(profile), ["id"]))["id"].type == pa.int8()
    assert tables() == wide
