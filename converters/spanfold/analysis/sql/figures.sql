-- The figures of a summary's entries. `entries` says which entry each path is in, for each unit;
-- summary/figures.py describes its columns. An entry is numbered by a path that is in it.
with parts as materialized (select * from sums join entries using (path, unit)),

totals as (
    select
        entry, unit,
        sum(total) filter (is_outermost) as total,
        sum(self) filter (adds) as self,
        sum(calls) filter (is_call and not is_launched) as calls,
        sum(total) filter (is_call and not is_launched and calls is not null) as in_calls,
        -- The fills of an operator's call say nothing of what its kernels moved.
        if(bool_or(is_launched and bytes is null), null, sum(bytes) filter (is_call)) as bytes,
        sum(self) filter (adds and communicates) * 2 > sum(self) filter (adds) as waits
    from parts
    group by all
),

launches as (select entry, unit, count(*) as calls, sum(length)::double as in_calls from operator_calls group by all),

-- The stages of an entry see the same tokens, so in each step and layer only the one that saw most counts.
by_stage as (
    select
        entry, unit, source_id, step, layer, stage, min(own_phase) as least_phase, max(own_phase) as most_phase,
        sum(tokens) as tokens,
        sum(case unit when 'ns' then duration_ns when 'cycles' then cycles else cost end) as total
    from records
    join (select * from entries where is_call and has_tokens) using (path)
    where $in_full and $any_tokens
        and case unit when 'ns' then duration_ns when 'cycles' then cycles else cost end > 0
    group by all
),

by_layer as (
    select entry, unit, min(least_phase) as least_phase, max(most_phase) as most_phase,
        max(tokens) as tokens, sum(total) as total
    from by_stage
    group by entry, unit, source_id, step, layer
),

seen as (
    select
        entry, unit, sum(tokens)::bigint as tokens, sum(total) as total,
        min(least_phase) = max(most_phase) and min(least_phase) != 'mixed' as is_one_phase
    from by_layer
    group by all
),

-- Ranks are compared only within one run. A rank without the entry has 0.
jobs as (
    select run, count(distinct sums.rank) as ranks from sums join sources using (source_id) group by run
),

by_rank as (
    select entry, unit, run, parts.rank, sum(if($of_totals, total, self)) as amount
    from parts
    join sources using (source_id)
    where $in_full and adds and (select max(ranks) from jobs) > 1
    group by all
),

spread as (
    select
        entry, unit,
        if(count(*) < first(ranks), 0, min(amount)) as rank_min,
        list_median(list_resize(list(coalesce(amount, 0)), first(ranks), 0)) as rank_median,
        max(amount) as rank_max,
        first(rank order by amount desc, rank) as most,
        first(rank order by amount, rank) filter (amount > 0) as least
    from by_rank
    join jobs using (run)
    group by entry, unit
    having count(distinct run) = 1 and count(rank) > 0 and first(ranks) > 1 and max(amount) > 0
)

select
    entry, unit, totals.total, self,
    coalesce(totals.calls + launches.calls, totals.calls, launches.calls)::bigint as all_calls,
    (coalesce(totals.in_calls, 0) + coalesce(launches.in_calls, 0)) / nullif(all_calls, 0) as mean,
    p50, p99,
    seen.tokens,
    if(is_one_phase, if($of_stages, coalesce(self, totals.total), seen.total) / nullif(seen.tokens, 0), null)
        as per_token,
    bytes::bigint as bytes, rank_min, rank_median, rank_max,
    -- The slowest rank has the most, but in a collective the least: the others wait for it there.
    if(waits, least, most)::bigint as slowest_rank,
    if(most is null, null, waits is true) as waited_for
from totals
left join launches using (entry, unit)
left join percentiles using (entry, unit)
left join seen using (entry, unit)
left join spread using (entry, unit)
