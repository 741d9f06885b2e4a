"""How two sides differ in anything but their times, and what either lacks."""

from collections import defaultdict
from collections.abc import Iterator

from spanfold.analysis.cases import family, settings
from spanfold.analysis.database import Database, launches_lost
from spanfold.analysis.diff.outcome import Difference
from spanfold.model.cuts import DROPS_WORK, cut_like
from spanfold.producers.damage import INCOMPLETE
from spanfold.producers.facts import facts
from spanfold.support.figures import percent
from spanfold.support.text import listed

_WHOSE = ("the base", "the new profile")
_FACTS = {"device", "world size", "model", "build", "batch size"}
# Amounts of work that differ by less are alike.
_UNLIKE = 0.03
_BATCHES = "select distinct tokens from samples where benchmark like '%(batch of %' order by tokens"
# Kernels say most of how much work was done, and then operators.
_CALLS = """
with stepless as (select distinct source_id, job from samples where per = 'run')
select
    name, coalesce(sum(calls), 1) / (select count(distinct job) from stepless) as calls, sum(self) as self,
    case when role in ('kernel', 'copy', 'device') then 1 when role = 'operator' then 2 else 3 end as tier
from sums
join paths using (path)
join stepless using (source_id)
where standing = 'part' and not is_early
group by name, tier
qualify tier = min(tier) over ()
"""
_JOBS = """
select
    producer, list(distinct coalesce(rank, 0)) as ranks, count(distinct device_id) as devices,
    count(distinct source_id) as processes
from (select source_id, device_id from samples union select source_id, device_id from device_names)
join sources using (source_id)
join jobs using (source_id)
group by producer, job
"""


def differences(base: Database, new: Database) -> list[Difference]:
    """What only one side states is no difference, but for a cut, or a setting or two that were tried."""
    old, now = _stated(base), _stated(new)
    lone = {what for what in old | now if bool(old.get(what)) != bool(now.get(what))} - _FACTS
    on_gpus = all(each.rows("from device_names limit 1") for each in (base, new))
    return [
        Difference(
            "GPU" if what == "device" and on_gpus else what,
            *(
                listed(list(side[what]), 6) or ("none" if what == "cut" else "not stated")
                for side in (old, now)
            ),
        )
        for what in [*(old | now)]
        if old[what].keys() != now[what].keys()
        and (what == "cut" or (what in lone and len(lone) <= 2) or (old[what] and now[what]))
    ]


def _stated(database: Database) -> defaultdict[str, dict[str, None]]:
    found = defaultdict[str, dict[str, None]](dict)
    for source in database.profile.header.sources:
        own = facts(source)
        stated = {"producer": family(source.producer), "device": own.device, "world size": own.world_size}
        stated |= {"model": own.model, "build": own.build, **settings(own)}
        stated["cut"] = cut_like(DROPS_WORK, source)
        for what, value in stated.items():
            found[what] |= {str(value): None} if value else {}
    found["batch size"] = {str(row["tokens"]): None for row in database.rows(_BATCHES)}
    return found


def warned(code: str, *sides: Database) -> Iterator[str]:
    sources = (source for side in sides for source in side.profile.header.sources)
    return (each.message for source in sources for each in source.warnings if each.code == code)


def damage(*sides: Database) -> Iterator[str]:
    for whose, database in zip(_WHOSE, sides, strict=True):
        for source in database.profile.header.sources:
            for each in (each for each in source.warnings if each.code in INCOMPLETE):
                yield f"{whose} is incomplete ({f'{source.name}: ' * bool(source.name)}{each.message})"
        if lost := launches_lost(database):
            yield f"{whose} is incomplete: the profiler lost the kernels of {lost:,} of its launches"


def lacks(*sides: Database) -> Iterator[str]:
    """Why a side is incomplete. Devices are only counted, as a job may be given any of a machine's."""
    yield from damage(*sides)
    unfinished = [each.rows("from unfinished")[0] for each in sides]
    for whose, row in zip(_WHOSE, unfinished, strict=True):
        if row["excess"] > min(each["share"] for each in unfinished):
            yield f"{whose} is incomplete: the last {percent(row['share'])} of its launches have no kernels"
    places = [each.rows(_JOBS) for each in sides]
    producers = [{family(row["producer"]) for row in rows} for rows in places]
    for producer in sorted(producers[0] & producers[1]):
        own = [[row for row in rows if family(row["producer"]) == producer] for rows in places]
        ranks = [{rank for row in rows for rank in row["ranks"]} for rows in own]
        for whose, missing in zip(_WHOSE, (ranks[1] - ranks[0], ranks[0] - ranks[1]), strict=True):
            if missing and max(map(len, ranks)) > 1:
                numbers = listed(list(map(str, sorted(missing))))
                yield f"{whose} has no work on rank{'s' * (len(missing) > 1)} {numbers}, and the other has"
        for noun in ("devices", "processes"):
            counts = [[row[noun] for row in rows] for rows in own]
            for old, now in (map(min, counts), map(max, counts)):
                if old != now:
                    more = "more" if now > old else "fewer"
                    yield f"the new profile has work on {more} {noun} than the base ({old:,} → {now:,})"


def unlike_work(base: Database, new: Database) -> str | None:
    """As between recordings that a timer ended, or of loops of different lengths."""
    [row] = base.rows("like_work", old=base.query(_CALLS), now=new.query(_CALLS))
    if abs(change := row["ratio"] - 1) < _UNLIKE:
        return None
    return (
        f"there are no steps, and the new profile ran its work {abs(change):.0%} "
        f"{'more' if change > 0 else 'less'} often; name the step with --step-span or --step-start"
    )
