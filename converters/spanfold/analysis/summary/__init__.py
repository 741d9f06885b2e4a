"""Where the time went. docs/summary.md describes the columns."""

from dataclasses import replace

import pyarrow as pa

from spanfold.analysis import catalog, names
from spanfold.analysis.database import Database
from spanfold.analysis.summary import flat, rates
from spanfold.analysis.summary.groups import QUESTIONS, Groups, Rules, built_in, load
from spanfold.analysis.summary.tree import tree
from spanfold.analysis.walked import all_paths
from spanfold.edit.cut import Names, Numbers
from spanfold.edit.graphs import captured
from spanfold.edit.scope import scoped
from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Profile

# The tables that divide device time by what launched it.
BY_LAUNCH = ("op", "shape", "layer", "module", *QUESTIONS)


def summary(
    profile: Profile,
    by: str | None = None,
    *,
    groups: Groups | None = None,
    layer_token: str | None = None,
    steps: Numbers | None = None,
    tracks: Names | None = None,
    step_span: str | None = None,
    step_start: str | None = None,
    capture: Profile | None = None,
) -> pa.Table:
    """The call tree, or with `by` a flat table. Rows of one `producer`, `basis` and `unit` are a section.

    Every row has `name`, `relation`, `calls`, `total`, `self`, `share`, `mean`, `p50`, `p99`, `tokens`,
    `per_token`, `bytes`, and over several ranks `rank_min`, `rank_median`, `rank_max` and `slowest_rank`.
    Amounts are in the row's `unit`: `ns`, `cycles` or a cost's. Only rows whose `relation` is `part` add
    up, and only within one `lane`. The tree is in depth-first order, and also has `id`, `parent_id`,
    `depth`, `role` and `parent_share`. The tables by `step`, `device`, `module` and the like have columns
    of their own.

    `groups` is a rule file, or patterns by group. `layer_token` is the text before a name's layer number.
    `steps` and `tracks` keep those, as in `cut`, and `step_span` names the span that is a step. `capture` is
    joined to the profile as by `join_capture`.
    """
    check(by, catalog.SUMMARY, groups)
    rules = load(groups, by)
    profile = scoped(
        profile, steps=steps, tracks=tracks, step_span=step_span, step_start=step_start, capture=capture
    )
    return answer(Database(profile, layer_token), by, rules)


def device_summary(profile: Profile) -> pa.Table:
    """A row for each device of each source: `source_id`, `rank`, `device`, and exact nanoseconds in
    `window_ns`, `busy_ns`, `idle_ns`, `compute_ns`, `communication_ns` and `exposed_communication_ns`.
    """
    return Database(profile).table("device")


def check(by: str | None, choices: tuple[str, ...], groups: Groups | None) -> None:
    if by is not None and by not in choices:
        raise SpanfoldError(f"cannot sum by {by!r}; choose from {', '.join(choices)}")
    if groups is not None and by != "group":
        raise SpanfoldError("groups apply only to a table by group; add --by group, or leave them out")


def answer(database: Database, by: str | None, rules: Rules) -> pa.Table:
    """`summary`, for a profile that is loaded once and asked about in several ways."""
    if by is not None and by in catalog.TABLES:
        return database.table(by)
    if by in BY_LAUNCH:
        warn_of_graphs(database)
    if by == "module":
        from spanfold.analysis.layerwise import module_summary

        return module_summary(database.profile)
    found = summarise(database, by, rules)
    rules.warn()
    return found


def summarise(database: Database, by: str | None, rules: Rules) -> pa.Table:
    """The tree, or the table by one of the catalog's `KEYS`."""
    if by is None:
        return tree(database)
    key = flat.key_for(database, by, rules)
    if by == "shape":
        return rates.by_shape(database, key)
    found = flat.table(database, key)
    if by == "layer":
        flat.warn_of_token(found, database.layer_token)
    if by not in QUESTIONS:
        return found
    found = flat.with_members(found, database, key)
    return found if rules.built_in else flat.with_empty_groups(found, rules)


def layers_by_op(database: Database) -> pa.Table:
    """The table by op, split by `layer`, for a heat map of `self`. Work outside any layer is left out."""
    layer = names.layers(database.once(all_paths).records, database.layer_token)
    found = flat.table(database, replace(flat.key_for(database, "op", built_in()), layer=layer))
    return found.filter(found["layer"].is_valid())


def uncaptured(database: Database) -> tuple[float, float]:
    """The time of the replayed work that needs a capture to have an operator, and that of all device work."""
    sources = database.profile.header.sources
    joined = [each.id for each in sources if any(n.code.startswith(captured.CODE) for n in each.warnings)]
    [row] = database.rows("uncaptured", joined=joined)
    return row["replayed"], row["whole"]


def warn_of_graphs(database: Database) -> None:
    """For a table that divides device time by what launched it."""
    missing, whole = database.once(uncaptured)
    if missing:
        warn(
            f"{missing / whole:.1%} of device time was replayed from graphs, whose operators and modules "
            "are recorded only in the trace of their capture; give that with --capture FILE"
        )
