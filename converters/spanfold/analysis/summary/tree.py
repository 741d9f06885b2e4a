"""The call tree: records merged by their names from the root down, over all steps, layers and ranks."""

import numpy as np
import pyarrow as pa

from spanfold.analysis.database import Database
from spanfold.analysis.names import merged_layers
from spanfold.analysis.summary.figures import FIGURES, SECTION, Entries, figures
from spanfold.analysis.walked import all_paths
from spanfold.model.arrays import integers, nullable
from spanfold.model.forest import depth_first
from spanfold.trees import walks
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import positions

COLUMNS = (*SECTION, "id", "parent_id", "depth", "name", "role", *FIGURES[:5], "parent_share", *FIGURES[5:])


def tree(database: Database) -> pa.Table:
    records = database.once(all_paths).records
    name = merged_layers(records, database.layer_token)
    apart = (records.producer, records.labels("basis"), records.lane, records.uncounted, name)
    key, _ = classes(*(each.codes for each in apart))
    every = np.ones(len(records), np.bool_)
    entries, nodes = [], []
    for unit, has_amount, above in records.units():
        merged = walks.paths(above, classes(key, has_amount)[0])
        entries.append(Entries(unit, has_amount, merged.example[merged.of_row], every, every, every, ~every))
        node = {
            "entry": merged.example,
            "unit": pa.repeat(unit, len(merged.example)),
            "above": nullable(walks.at(merged.example, merged.parent), -1),
            "name": name.take(merged.example).arrow(),
        }
        nodes.append(pa.table(node))
    found = figures(database, entries, of_totals=True)
    return _depth_first(database.query("tree", figures=found, nodes=pa.concat_tables(nodes)))


def _depth_first(table: pa.Table) -> pa.Table:
    """Rows whose siblings are in order, with each row before its descendants and each section together."""
    entry, above = (integers(table[name].combine_chunks(), -1) for name in ("entry", "parent_entry"))
    unit = Labels.from_arrow(table["unit"]).codes.astype(np.int64) << 32
    parent = np.where(above < 0, -1, positions(unit + entry, unit + above))
    order = depth_first(parent, np.arange(len(parent)))
    ids = np.argsort(order)
    added = {"id": ids, "parent_id": nullable(walks.at(ids, parent), -1), "depth": walks.depths(parent)}
    for name, column in added.items():
        table = table.append_column(name, pa.array(column).cast(pa.int64()))
    return table.sort_by([("position", "ascending"), ("id", "ascending")]).select(COLUMNS)
