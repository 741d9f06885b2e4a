"""Part of a profile, with its parents, self times, launches and flows made consistent again.

`selection` says which rows pass, and `pushdown` reads little else. `plan` makes one pass over them that
feeds `lineage` (nearest kept ancestors), `self_time` and `flows`. `records` then patches the kept
rows on each scan.
"""

from collections.abc import Iterable

from spanfold.edit.cut import outcome
from spanfold.edit.cut.backlog import backlogs
from spanfold.edit.cut.plan import Plan
from spanfold.edit.cut.pushdown import first_start, has_only, narrowed, of_ranks
from spanfold.edit.cut.records import relinked, without_args
from spanfold.edit.cut.selection import checked
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile, derive

Numbers = int | Iterable[int | range]
Names = str | Iterable[str]


def cut(
    profile: Profile,
    *,
    window_ns: tuple[int | None, int | None] | None = None,
    steps: Numbers | None = None,
    ranks: Numbers | None = None,
    tracks: Names | None = None,
    categories: Names | None = None,
    drop_python: bool = False,
    drop_args: bool = False,
    min_duration_ns: int | None = None,
) -> Profile:
    """The records that pass every option given. Spans are never clipped, and records keep their ids.

    `window_ns` counts from the first record and excludes its end; a time of 10**18 or more is a Unix time.
    A step includes the device work that it launched, and `range(1, sys.maxsize)` is every step from 1 on.
    `tracks` and `categories` take wildcards, in any letter case. `drop_python` drops Python frames and keeps
    module calls. A record whose parent is dropped moves to its nearest kept ancestor. A cut that keeps
    nothing is a `SpanfoldError`, and one that keeps everything changes no record.
    """
    if not isinstance(profile, Profile):
        raise SpanfoldError("cut takes a profile; get one from spanfold.read")
    selection = checked(window_ns, steps, ranks, tracks, categories, drop_python, drop_args, min_duration_ns)
    first = first_start(profile) if selection.window_ns else None
    selection = selection.anchored(first)
    whole = of_ranks(profile, selection.ranks) if selection.ranks else profile
    result = narrowed(whole, selection, first)
    if selection.splits_sources:
        plan = Plan(result, selection)
        if not plan.rows:
            raise outcome.nothing_kept(profile, selection)
        outcome.warn_of_gaps(result.header, selection, plan)
        keeps_all = has_only(whole, plan.passed)
        result = whole if keeps_all else relinked(result, plan, outcome.pruned(result.header, plan))
    elif selection.ranks is not None and not result.header.sources:
        raise outcome.nothing_kept(profile, selection)
    outcome.warn_of_missing_ranks(profile.header, selection)
    if selection.drop_args:
        result = without_args(result)
    waits = backlogs(whole, selection.steps) if selection.steps else {}
    return derive(result, header=outcome.recorded(result.header, selection, waits))
