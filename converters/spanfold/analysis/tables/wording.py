"""Words that the sentences of several tables share."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from spanfold.analysis.database import Database, Row
from spanfold.support.figures import amount
from spanfold.support.shorten import shorten

# The share of the devices' time from which a loss is worth a finding.
NOTABLE = 0.10

_LONGEST_NAME = 70
_DEVICES = """
select
    coalesce(sum(window_ns), 0)::bigint as window_ns,
    count(distinct run) as runs,
    (select max(n) from (select count(*) as n from places group by run)) as count,
    list(distinct split_part(by_device.device, ' ', 1)) as kinds,
    (select bool_or(drops_work) from cuts) as was_cut
from by_device
join sources using (source_id)
"""
_LOST = """
select 1
from lost_launches
join (select source_id, count(*) as kept from device_work group by all) using (source_id)
where launches * 100 >= kept
"""


class Devices(NamedTuple):
    """`window_ns` is summed over them. It is 0 if there is none, or if a cut or a loss made false gaps."""

    window_ns: int
    noun: str
    # In one run.
    number: int
    # "the time", or "the time over 3 runs".
    time: str


def lacks_kernels(database: Database) -> bool:
    """Whether the profiler lost so many that nothing should be said of a device's time."""
    return bool(database.rows(_LOST))


def devices(database: Database) -> Devices:
    [row] = database.rows(_DEVICES)
    noun = row["kinds"][0] if row["kinds"] in (["GPU"], ["TPU"]) else "device"
    time = "the time" + f" over {row['runs']:,} runs" * (row["runs"] > 1)
    has_false_gaps = row["was_cut"] or database.once(lacks_kernels)
    return Devices(0 if has_false_gaps else row["window_ns"], noun, row["count"] or 0, time)


def rounded(share: float) -> str:
    """A share as a sentence has it."""
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def host_shares(database: Database, where: str) -> list[Row]:
    """Some rows of that relation. A profile with a device has none, and is spared the work."""
    has_device = database.rows("from device_names limit 1")
    return [] if has_device else database.rows(f"from host_shares where {where}")


def outside_operators(database: Database) -> Iterator[str]:
    """For a table of a profile with no device, which shares out only the time in operators."""
    for row in host_shares(database, "in_operators < whole / 2")[:1]:
        held, whole = amount(row["in_operators"]), amount(row["whole"])
        yield f"Operators hold only {held} of the {whole} of wall time, and --by name has the rest."


def short(name: str) -> str:
    return shorten(name, _LONGEST_NAME)


def listing(heading: str, rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Lines of the `total` and `name` of some rows, under a heading. With no row there are none."""
    lines = [f"{amount(row['total']):>11}  {short(row['name'])}" for row in rows]
    return ["", heading, *lines] if lines else []
