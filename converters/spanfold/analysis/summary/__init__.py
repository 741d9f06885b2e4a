"""Where the time went. docs/summary.md describes the columns."""

from dataclasses import replace

import pyarrow as pa

from spanfold.analysis import catalog
from spanfold.analysis.summary import names, tables
from spanfold.analysis.summary.groups import QUESTIONS, Groups, Rules, Sorter, built_in, load
from spanfold.analysis.summary.subject import Subject
from spanfold.analysis.summary.tree import tree
from spanfold.analysis.why.rates import with_rates
from spanfold.edit.cut import Numbers
from spanfold.edit.graphs.captured import warn_if_missing, warn_if_profile_lacks
from spanfold.edit.scope import scoped
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile
from spanfold.trees.records import Records

# The tables that divide device time by what launched it.
BY_LAUNCH = ("op", "shape", "layer", *QUESTIONS)


def summary(
    profile: Profile,
    by: str | None = None,
    *,
    groups: Groups | None = None,
    layer_token: str | None = None,
    steps: Numbers | None = None,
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
    `steps` keeps those steps, as in `cut`, and `step_span` names the span that is a step. `capture` is joined
    to the profile as by `join_capture`.
    """
    check(by, catalog.SUMMARY, groups)
    rules = load(groups, by)
    profile = scoped(profile, steps=steps, step_span=step_span, step_start=step_start, capture=capture)
    return answer(Subject(profile, layer_token, ("bytes", *columns_for(by))), by, rules)


def device_summary(profile: Profile) -> pa.Table:
    """A row for each device of each source: `source_id`, `rank`, `device`, and exact nanoseconds in
    `window_ns`, `busy_ns`, `idle_ns`, `compute_ns`, `communication_ns` and `exposed_communication_ns`.
    """
    return Subject(profile).table("device")


def check(by: str | None, choices: tuple[str, ...], groups: Groups | None) -> None:
    if by is not None and by not in choices:
        raise SpanfoldError(f"cannot sum by {by!r}; choose from {', '.join(choices)}")
    if groups is not None and by != "group":
        raise SpanfoldError("groups apply only to a table by group; add --by group, or leave them out")


def columns_for(by: str | None) -> tuple[str, ...]:
    """The columns that a table needs beyond the common ones, to be loaded with them."""
    links = ("launch_id", "extra", "launch_op") if by in BY_LAUNCH else ()
    own = {"shape": ("shape", "launch_shape"), **dict.fromkeys(("category", *QUESTIONS), ("category",))}
    return (*links, *own.get(by or "", ()))


def answer(subject: Subject, by: str | None, rules: Rules) -> pa.Table:
    """`summary`, for a profile that is loaded once and asked about in several ways."""
    if by == "module":
        from spanfold.analysis.layerwise import module_summary

        warn_if_profile_lacks(subject.profile)
        return module_summary(subject.profile)
    if by is not None and by in catalog.TABLES:
        return subject.table(by)
    found = summarise(subject.records, by, rules, subject.layer_token)
    if by in BY_LAUNCH:
        warn_if_missing(subject.records)
    rules.warn()
    return found


def summarise(
    records: Records,
    by: str | None,
    rules: Rules,
    layer_token: str | None = None,
    sorter: Sorter | None = None,
) -> pa.Table:
    """The tree, or the table by one of the catalog's `KEYS`."""
    if by is None:
        return tree(records, layer_token)
    key = tables.key_for(records, by, rules, layer_token, sorter)
    found = tables.table(records, key)
    if by == "layer":
        tables.warn_of_token(found, layer_token)
    if by == "shape":
        return with_rates(found, records, key)
    if by not in QUESTIONS:
        return found
    found = tables.with_members(found, records, key, layer_token)
    return found if rules.built_in else tables.with_empty_groups(found, rules)


def layers_by_op(records: Records, layer_token: str | None = None) -> pa.Table:
    """The table by op, split by `layer`, for a heat map of `self`. Work outside any layer is left out."""
    key = tables.key_for(records, "op", built_in(), layer_token)
    found = tables.table(records, replace(key, layer=names.layers(records, layer_token)))
    return found.filter(found["layer"].is_valid())
