"""Why each device was idle, and what the host was doing meanwhile."""

from collections.abc import Iterator

from spanfold.analysis.database import Database
from spanfold.analysis.tables import Finding, Table
from spanfold.analysis.tables.wording import NOTABLE, devices, listing, rounded, short
from spanfold.support.figures import amount

_NEARLY_ALL, _MOST = 0.9, 0.5
_CAUSES = {
    "host": "waiting for the host",
    "short gap": "in short gaps between kernels",
    "other": "with work launched but queued behind {}",
}
_UNTOLD = "an event, another stream or work that the recording lacks"
_HEADINGS = {"activity": "activities", "annotation": "annotations", "operator": "operators", "line": "lines"}
_LISTED = 5

_BY_CAUSE = (
    "select cause, sum(duration_ns)::bigint as total from gaps group by cause order by total desc, cause"
)
_BEHIND = (
    "select name, sum(total)::bigint as total from queued_behind group by name order by total desc, name"
)
_ACTIVITY = """
select name, sum(total)::bigint as total from host_activity where what = $what
group by name
order by total desc, name
"""
_IDLEST = "select place from by_device join places using (source_id, device) where idle_ns >= $least"
_EARLY = """
select coalesce(sum(gaps.duration_ns), 0)::bigint as total
from gaps
join (select source_id, id as work_id from device_work where before_recording) using (source_id, work_id)
"""
_LONGEST = """
select longest as total, if((select count(*) from places) > 1, place || ': ', '') as place, longest_during
from by_idle
join places using (source_id, device)
where longest_during is not null
order by longest desc
limit 1
"""
_RECORDED = """
select
    bool_or(role = 'function') as stacks, count(activity) > 0 as activities,
    if(bool_or(producer = 'kineto'), 'with_stack', 'them') as option
from paths
"""


def _findings(database: Database) -> Iterator[Finding]:
    window, noun, number, time = database.once(devices)
    causes = database.rows(_BY_CAUSE)
    if not window or (idle := sum(row["total"] for row in causes)) < NOTABLE * window:
        return
    text = f"The {noun} was" if number == 1 else f"The {number:,} {noun}s were"
    text += f" idle {rounded(idle / window)} of {time}"
    cause, total = causes[0].values()
    has_cause = cause in _CAUSES and total > _MOST * idle
    if has_cause:
        reason = _CAUSES[cause].format(_behind(database, total)) if cause == "other" else _CAUSES[cause]
        text += f", {'nearly all' if total >= _NEARLY_ALL * idle else 'most'} of it {reason}"
    sentences = [f"{text}."]
    for row in database.rows(_IDLEST, least=_NEARLY_ALL * idle) if number > 1 else ():
        sentences.append(f"Nearly all the idle time is on {row['place']}.")
    if has_cause and cause == "host":
        sentences += _of_host(database, total, f", summed over the {noun}s" * (number > 1))
    yield Finding(idle, " ".join(sentences))


def _behind(database: Database, queued: int) -> str:
    name, total = database.rows(_BEHIND)[0].values()
    return name if total >= _NEARLY_ALL * queued and not name.startswith("(") else _UNTOLD


def _of_host(database: Database, waited: int, summed: str) -> Iterator[str]:
    [recorded] = database.rows(_RECORDED)
    for row in database.rows(_ACTIVITY, what="activity") if recorded["activities"] else ():
        if row["total"] >= waited / 4:
            yield f"The host spent {amount(row['total'])} of that on {row['name']}{summed}."
    if recorded["stacks"]:
        yield f"Recording Python's calls slows the host, so check this without {recorded['option']}."


def _notes(database: Database) -> Iterator[str]:
    totals = {row["cause"]: row["total"] for row in database.rows(_BY_CAUSE)}
    idle, [early] = sum(totals.values()), database.rows(_EARLY)
    if early["total"]:
        yield f"Of the unknown time, {amount(early['total'])} is among work launched before the recording."
    was_cut = any(source.cuts for source in database.profile.header.sources)
    if 2 * (totals.get("unknown", 0) - early["total"]) > idle and not was_cut:
        yield (
            "Most of the work has no recorded launch. Record the host's calls too: "
            "ProfilerActivity.CPU, nsys --trace=cuda or rocprofv3 --hip-trace."
        )
    summed = " (summed over devices)" * (len(database.rows("from device_names")) > 1)
    for what, where in _HEADINGS.items():
        heading = f"While the device waited, the host was in these {where}{summed}:"
        rows = database.rows(_ACTIVITY, what=what)[:_LISTED]
        yield from listing(heading, (row for row in rows if row["total"] * 100 >= idle))
    for row in database.rows(_LONGEST):
        doing = " > ".join(map(short, row["longest_during"].split(" > ", 1)))
        yield from (
            "",
            "The longest wait for the host:",
            f"{amount(row['total']):>11}  {row['place']}{doing}",
        )
    if any(not row["name"].startswith("(") for row in database.rows(_BEHIND)):
        yield from listing(
            "In the other gaps, the next work was queued behind:", database.rows(_BEHIND)[:_LISTED]
        )


TABLE = Table(
    "Idle time by cause",
    {
        "rank": ("rank", "place"),
        "device": ("device", "place"),
        "total": ("total", "amount"),
        "share": ("share", "share"),
        "calls": ("gaps", "count"),
        "longest": ("longest", "amount"),
    },
    "the profile has no timeline of device work; record the device too, as with ProfilerActivity.CUDA",
    _findings,
    _notes,
    shows_idle=True,
)
