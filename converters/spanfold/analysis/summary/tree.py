"""The call tree: records merged by their names from the root down, over all steps, layers and ranks."""

import numpy as np
import pyarrow as pa

from spanfold.analysis.summary import figures
from spanfold.analysis.summary.names import merged_layers
from spanfold.model.arrays import Ints
from spanfold.model.forest import depth_first
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import Floats, Measure, Records
from spanfold.trees.walks import depths, paths

SCHEMA = pa.schema(
    [
        *figures.SECTION,
        *((name, pa.int64()) for name in ("id", "parent_id", "depth")),
        *((name, pa.string()) for name in ("name", "role")),
        *figures.FIGURES[:5],
        ("parent_share", pa.float64()),
        *figures.FIGURES[5:],
    ]
)


def tree(records: Records, layer_token: str | None) -> pa.Table:
    name = merged_layers(records, layer_token)
    apart = (records.producer, records.labels("basis"), records.lane, records.aside, name)
    key, _ = classes(*(each.codes for each in apart))
    parts: list[tuple[Measure, pa.Table]] = []
    for measure in records.measures():
        parts.append((measure, _tree(records, measure, name, key, sum(len(table) for _, table in parts))))
    return figures.in_sections(SCHEMA, records, parts)


def _tree(records: Records, measure: Measure, name: Labels, key: Ints, first_id: int) -> pa.Table:
    merged = paths(measure.parent, key)
    entries, example = figures.Entries(merged.of_row, merged.example), merged.example
    total = entries.sum(measure.total)
    basis = records.labels("basis").codes[example]
    # A child on another basis is a root of that basis's section.
    parent = np.where(basis[merged.parent] == basis, merged.parent, -1)
    order = depth_first(parent, np.lexsort((-total, records.aside.present[example])))
    order = order[~np.isnan(total[order])]
    ids = np.full(len(total) + 1, np.nan)
    ids[order] = first_id + np.arange(len(order))

    every = np.broadcast_to(True, records.count)
    columns = figures.section_columns(records, measure, example)
    lane = columns["lane"].codes
    branches = (lane != 0) & ((parent < 0) | (lane != lane[parent])) & ~records.aside.present[example]
    whole = _wholes(records, example, np.where(parent < 0, total, 0))
    columns |= {
        "id": ids,
        "parent_id": ids[parent],
        "depth": depths(parent),
        "name": name.take(example),
        "role": records.role.take(example),
        "relation": columns["relation"].replace(branches, "parallel"),
        "total": total,
        "self": entries.sum(measure.own),
        "share": figures.ratio(total, np.where(records.aside.among("overlap")[example], np.nan, whole)),
        "parent_share": figures.ratio(total, np.append(total, np.nan)[merged.parent]),
        **entries.per_call(records, measure, every),
        **entries.per_token(records, measure, every),
        **entries.spread(records, measure.total),
    }
    return figures.to_table(SCHEMA, columns, order)


def _wholes(records: Records, example: Ints, root_total: Floats) -> Floats:
    """For each entry, the sum of its section's roots; where they are in lanes, that of the longest lane."""
    section, _ = classes(records.producer.codes[example], records.labels("basis").codes[example])
    lane, first = classes(section, records.lane.codes[example])
    sums = np.bincount(lane, np.where(records.aside.present[example], 0, np.nan_to_num(root_total)))
    whole = np.zeros(len(example))
    np.maximum.at(whole, section[first], sums)
    return whole[section]
