"""Where the time went. docs/summary.md describes the columns."""

from dataclasses import replace
from typing import Literal, get_args

import pyarrow as pa

from spanfold.analysis.base import records as base
from spanfold.analysis.base.records import Records
from spanfold.analysis.summary import devices, names, tables
from spanfold.analysis.summary.groups import Groups, Rules, built_in, load
from spanfold.analysis.summary.tree import tree
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile

By = Literal["name", "category", "op", "shape", "group", "layer", "module"]


def summary(
    profile: Profile, by: By | None = None, *, groups: Groups | None = None, layer_token: str | None = None
) -> pa.Table:
    """The call tree, or with `by` a flat table. Rows of one `producer`, `basis` and `unit` are a section.

    Every row has `name`, `relation`, `calls`, `total`, `self`, `share`, `mean`, `p50`, `p99`, `tokens`,
    `per_token`, `bytes`, and over several ranks `rank_min`, `rank_median`, `rank_max` and `slowest_rank`.
    Amounts are in the row's `unit`: `ns`, `cycles` or a cost's. Only rows whose `relation` is `part` add
    up, and only within one `lane`. The tree is in depth-first order, and also has `id`, `parent_id`,
    `depth`, `role` and `parent_share`.

    `groups` is a rule file, or patterns by group. `layer_token` is the text before a name's layer number.
    """
    check(by, get_args(By), groups)
    if by == "module":
        from spanfold.analysis.layerwise import module_summary

        return module_summary(profile)
    rules = load(groups)
    return summarise(base.load(profile, (*base.COMMON, "bytes", *columns_for(by))), by, rules, layer_token)


def device_summary(profile: Profile) -> pa.Table:
    """A row for each device of each source: `source_id`, `rank`, `device`, and exact nanoseconds in
    `window_ns`, `busy_ns`, `idle_ns`, `compute_ns`, `communication_ns` and `exposed_communication_ns`.
    """
    return devices.devices(base.load(profile, devices.COLUMNS))


def check(by: str | None, choices: tuple[str, ...], groups: Groups | None) -> None:
    if by is not None and by not in choices:
        raise SpanfoldError(f"cannot sum by {by!r}; choose from {', '.join(choices)}")
    if groups is not None and by != "group":
        raise SpanfoldError("groups apply only to a table by group; add --by group, or leave them out")


def columns_for(by: str | None) -> tuple[str, ...]:
    """The columns that `Records` should load at once, beyond the common ones."""
    links = ("launch_id",) if by in ("op", "shape", "group", "layer") else ()
    return (*links, by) if by in ("shape", "category") else links


def summarise(records: Records, by: str | None, rules: Rules, layer_token: str | None = None) -> pa.Table:
    """`summary`, for records that are loaded once and summed in several ways."""
    if by is None:
        return tree(records, layer_token)
    found = tables.table(records, tables.key_for(records, by, rules, layer_token))
    return tables.with_empty_groups(found, rules) if by == "group" and not rules.built_in else found


def layers_by_op(records: Records, layer_token: str | None = None) -> pa.Table:
    """The table by op, split by `layer`, for a heat map of `self`. Work outside any layer is left out."""
    key = tables.key_for(records, "op", built_in(), layer_token)
    found = tables.table(records, replace(key, layer=names.layers(records, layer_token)))
    return found.filter(found["layer"].is_valid())
