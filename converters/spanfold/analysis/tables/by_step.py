"""Each step, its tokens a second, and a cost that only the first has."""

from collections.abc import Iterator

import pyarrow as pa

from spanfold.analysis.database import Database
from spanfold.analysis.names import merged_layers
from spanfold.analysis.tables import Finding, Table
from spanfold.analysis.tables.wording import NOTABLE, lacks_kernels, rounded, short
from spanfold.analysis.walked import all_paths
from spanfold.support.figures import amount
from spanfold.trees.labels import classes
from spanfold.trees.walks import outermost

# A first step that is a quarter longer than nine in ten of the later ones of its kind, on the slowest rank.
# Requests that time their stages differ in what they were asked, and so do the steps of several runs.
_SLOW_FIRST = """
with whole as (
    select step, detail, tokens, max(elapsed_ns) as elapsed_ns
    from steps
    anti join (select source_id, step_id as id from stages where tokens is not null) using (source_id, id)
    where status = 'whole' and step is not null and elapsed_ns > 0
        and (select count(distinct run) from sources) = 1
    group by all
    having count(start_ns) > 0 or count(*) = count(distinct source_id)  -- not a benchmark's many cases
),
opening as (select * from whole order by step, detail limit 1)
select
    opening.step as first, opening.elapsed_ns as first_ns, list(later.step order by later.step) as later,
    median(later.elapsed_ns) as typical_ns
from whole as later
join opening
    on later.step > opening.step and later.detail is not distinct from opening.detail
    and later.tokens is not distinct from opening.tokens
group by all
having first_ns >= 1.25 * quantile_cont(later.elapsed_ns, 0.9)
"""
# A name that takes at least `least` in the first step, and next to nothing after. It is the largest of those
# that ran only then, or else the smallest: a whole model's call says nothing. Its times are those of the
# process or device that spent most in it.
_CAUSE = """
with spent as (
    select
        keys.name, basis,
        coalesce(sum(duration_ns) filter (step = $first), 0)::double as once,
        coalesce(sum(duration_ns) filter (list_contains($later, step)), 0) / len($later) as each,
        sum(once) over (partition by keys.name, basis) as everywhere
    from records
    join keys using (path)
    left join tracks using (track_id)
    where role is distinct from 'step'
    group by keys.name, basis, source_id, device_id
    qualify row_number() over (partition by keys.name, basis order by once desc, each) = 1
)
select name, once, each, everywhere / (select sum(counted_ns) from records where basis = spent.basis) as share
from spent
where once >= $least and each <= once / 10
order by each > 0, if(each > 0, once, -once), name
limit 1
"""
_RATES = """
with timed as (
    select source_id, step, id, phase, max(tokens) as tokens, max(elapsed_ns) as elapsed_ns
    from steps
    where status = 'whole'
    group by all
    union all
    select source_id, step, id, phase, tokens, duration_ns from stages where lane is null
)
select phase, sum(tokens) / sum(elapsed_ns) * 1e9 as rate
from timed
where phase in ('prefill', 'decode') and tokens is not null and elapsed_ns > 0
    and (select count(distinct run) from sources) = 1
    and not exists (select 1 from steps where detail != phase)
group by phase
order by phase desc
"""
# Each is of the process or device where it is largest, if that is `notable`.
_BETWEEN = """
select sum(pause_ns) / nullif(sum(pause_ns + elapsed_ns), 0) as share
from between_steps
group by source_id, device_id
having share >= $notable
order by share desc
limit 1
"""
_BEHIND = """
select max(behind_ns) as most_ns, avg(paced_ns) as paced_ns
from device_paces
group by source_id, device_id
having most_ns > $notable * sum(elapsed_ns)
order by most_ns desc
limit 1
"""


def _slow_first(database: Database) -> Iterator[Finding]:
    for row in () if database.once(lacks_kernels) else database.rows(_SLOW_FIRST):
        excess = row["first_ns"] - row["typical_ns"]
        text = f"Step {row['first']} took {amount(row['first_ns'])}, against {amount(row['typical_ns'])} "
        text += f"for later steps{_cause(database, row['first'], row['later'], excess / 2)}."
        yield Finding(excess, f"{text} To leave it out, give --steps {row['later'][0]}-.")


def _cause(database: Database, first: int, later: list[int], least: float) -> str:
    records = database.once(all_paths).records
    name = merged_layers(records, database.layer_token)
    counts = outermost(records.parent, classes(records.labels("basis").codes, name.codes)[0])
    counts &= ~records.uncounted.present & ~records.lane.present
    keys = pa.table({"path": range(len(records)), "name": name.arrow()}).filter(counts)
    for row in database.rows(_CAUSE, keys=keys, first=first, later=later, least=least):
        spent = f"spent {amount(row['once'])} in {short(row['name'])}"
        if row["each"]:
            return f": it {spent}, and they {amount(row['each'])} each"
        return f": it alone {spent}, {row['share']:.1%} of all time"
    return ""


def _notes(database: Database) -> Iterator[str]:
    for row in database.rows(_RATES):
        yield f"{row['phase'].capitalize()}: {row['rate']:,.1f} tokens a second."
    if any(each.dialect == "kt-table" for each in database.profile.header.sources):
        yield "KTransformers' printed table counts a token once in each layer. Its JSON counts it once."
    for row in database.rows(_BETWEEN, notable=NOTABLE):
        yield f"These figures leave out the time between steps, which is {rounded(row['share'])} of all."
    for row in database.rows(_BEHIND, notable=NOTABLE):
        yield (
            f"The host ran ahead, so these are its times. The device was up to {amount(row['most_ns'])} "
            f"behind, and took {amount(row['paced_ns'])} a step."
        )
    if database.rows("select 1 from steps where status = 'partial' limit 1"):
        yield "A step in part never ended, or --window cut through it, so some of its work is missing."


TABLE = Table(
    "Steps",
    {
        "rank": ("rank", "place"),
        "device": ("device", "place"),
        "total": ("elapsed", "amount"),
        "repeats": ("repeats", "count"),
        "per_repeat": ("each", "amount"),
        "busy_ns": ("busy", "amount"),
        "idle_ns": ("idle", "amount"),
        "exposed_communication_ns": ("exposed comm.", "amount"),
        "tokens": ("tokens", "count"),
        "per_token": ("per token", "amount"),
        "prefill_tokens": ("prompt", "count"),
        "prefill_per_token": ("prefill/token", "amount"),
        "decode_tokens": ("generated", "count"),
        "decode_per_token": ("decode/token", "amount"),
    },
    "the profile has no steps; name the span that is one with --step-span or the marker that starts each "
    "with --step-start, or call step() on the profiler",
    _slow_first,
    _notes,
    shows_idle=True,
)
