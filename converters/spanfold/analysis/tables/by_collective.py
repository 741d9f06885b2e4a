"""Collectives, matched across the ranks of each run: how long they took, and who waited for whom."""

from collections.abc import Iterator

from spanfold.analysis.database import Database, Row
from spanfold.analysis.tables import Finding, Table
from spanfold.analysis.tables.wording import NOTABLE, devices, rounded
from spanfold.producers import nccl
from spanfold.support.figures import amount
from spanfold.support.text import counted

_NOTABLE_WAITING = NOTABLE / 2
# A rank is named if the others waited for it this many times as long as for any other.
_STRAGGLER = 2
_JOBS_NOTED = 4

_DEVICES = """
select
    sum(exposed_communication_ns)::bigint as exposed,
    sum(communication_ns)::bigint >= $least * sum(window_ns) as matters,
    count(*) > 1 as are_several
from by_device
join sources using (source_id)
group by run
"""
_JOBS = """
select
    if(count(*) over () > 1, ' in ' || run, '') as place, ranks, world_size, window_ns,
    coalesce(sum(caused), 0)::bigint as waiting, max(caused, 2) as caused,
    first(name order by caused desc, member) as straggler
from ranks
left join (
    select run, sum(window_ns)::bigint as window_ns from by_device join sources using (source_id) group by run
) using (run)
group by run, ranks, world_size, window_ns
order by waiting desc, run
"""
_DOUBTS = """
select
    count(*) as kernels, count(*) filter (not is_matched) as unmatched, count(size) as sized,
    bool_or((is_matched and process_group is null) or (size is not null and group_size is null)) as no_groups,
    2 * sum(duration_ns) filter (kind = $unnamed) > sum(duration_ns) as no_names
from collectives
"""


def _presence(job: Row) -> str:
    present, verb = job["ranks"], "is" if job["ranks"] == 1 else "are"
    if job["world_size"] is None:
        return f"{counted(present, 'rank')} {verb} present, of a job of unknown size"
    if present == job["world_size"] > 1:
        return "the whole job is present"
    return f"{present:,} of the job's {job['world_size']:,} ranks {verb} present"


def _findings(database: Database) -> Iterator[Finding]:
    window, _, _, time = database.once(devices)
    runs = database.rows(_DEVICES, least=_NOTABLE_WAITING) if window else []
    if runs and (exposed := sum(run["exposed"] for run in runs)) >= NOTABLE * window:
        text = f"Communication ran with no computation beside it {rounded(exposed / window)} of {time}."
        yield Finding(exposed, text)
    if not any(run["matters"] and run["are_several"] for run in runs):
        return
    for job in database.rows(_JOBS)[:1]:
        if (waiting := job["waiting"]) and waiting >= _NOTABLE_WAITING * job["window_ns"]:
            text = (
                f"Ranks waited in collectives {rounded(waiting / job['window_ns'])} of the time{job['place']}"
            )
            if job["caused"][0] >= max(_STRAGGLER * job["caused"][1], waiting / 2):
                text += f", mostly for {job['straggler']}"
            yield Finding(waiting, f"{text} ({_presence(job)}).")


def _notes(database: Database) -> Iterator[str]:
    if window := database.once(devices).window_ns:
        exposed = sum(run["exposed"] for run in database.rows(_DEVICES, least=0))
        yield (
            f"Of the devices' {amount(window)}, {amount(exposed)} ({rounded(exposed / window)}) is "
            "communication with no computation beside it."
        )
    jobs = database.rows(_JOBS)
    for job in jobs[:_JOBS_NOTED]:
        yield f"{(presence := _presence(job))[0].upper()}{presence[1:]}{job['place']}."
        if waiting := job["waiting"]:
            share = f", which is {rounded(waiting / job['window_ns'])} of the time" if window else ""
            most = f"{amount(job['caused'][0])} of the {amount(waiting)} that ranks wait{share}"
            yield f"The others wait most for {job['straggler']}: {most}."
    [found] = database.rows(_DOUBTS, unnamed=nccl.UNNAMED)
    if all(job["ranks"] == 1 for job in jobs):
        yield "With one rank, waiting cannot be told from latency; give the traces of all ranks together."
    elif found["unmatched"]:
        yield (
            f"{found['unmatched']:,} of {found['kernels']:,} kernels match none on another rank, "
            "and all their time counts as latency."
        )
    if found["no_groups"]:
        yield "Process groups were not recorded, so all ranks are taken to be one group."
    if not found["sized"]:
        yield "With no sizes there is no bandwidth. They are read only from PyTorch, with record_shapes=True."
    if found["no_names"]:
        yield "To name the collectives, record their calls too: nsys --trace=nvtx or rocprofv3 --rccl-trace."


TABLE = Table(
    "Collectives, summed over ranks",
    {
        "run": ("run", "place"),
        "total": ("total", "amount"),
        "share": ("share", "share"),
        "calls": ("calls", "count"),
        "size": ("mean size", "size"),
        "latency": ("latency", "amount"),
        "waiting": ("waiting", "amount"),
        "bus_gb_per_s": ("bus GB/s", "number"),
        "waits_for": ("waits for", "text"),
    },
    "the profile has no collectives on a device; record the device on each rank of a distributed job",
    _findings,
    _notes,
)
