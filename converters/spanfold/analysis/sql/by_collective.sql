with each_collective as (
    select
        run, kind, last_member, latency, is_matched,
        -- Ranks send different amounts in an all-to-all.
        max(size) as size, arg_min(coalesce(group_size, world_size), (duration_ns, member)) as n,
        sum(waiting) as waiting
    from collectives
    group by collective, run, kind, last_member, latency, is_matched
),

-- What the busiest link carries, as nccl-tests has it. A kernel with no partner may have spent any part of its
-- time waiting, so it is left out if there are others.
carried as (
    select
        run, kind, latency,
        size * case
            when kind = 'all-reduce' then 2 * (n - 1) / n
            when kind in ('all-gather', 'reduce-scatter', 'all-to-all', 'gather', 'scatter') then (n - 1) / n
            else 1
        end as bytes
    from each_collective
    qualify is_matched = bool_or(is_matched) over (partition by run, kind)
),

bus as (
    select run, kind, sum(bytes) / nullif(sum(latency), 0) as bus_gb_per_s
    from carried
    where bytes is not null
    group by all
),

stragglers as (
    select distinct on (run, kind) run, kind, last_member as member
    from each_collective
    where waiting > 0
    group by all
    order by sum(waiting) desc, last_member
),

kinds as (
    select
        run, kind, sum(duration_ns)::bigint as total, count(*) as calls,
        sum(size)::bigint as bytes, avg(size)::bigint as size, sum(latency)::bigint as latency,
        sum(waiting) filter (is_matched)::bigint as waiting, count(*) filter (not is_matched) as unmatched
    from collectives
    group by all
)

select
    kind as name, 'ns' as unit, total, total / nullif(sum(total) over (), 0) as share,
    calls, bytes, size, latency, waiting, unmatched, bus_gb_per_s, waits_for, slowest_rank, ranks, world_size, run
from kinds
join (select distinct run, ranks, world_size from ranks) using (run)
left join bus using (run, kind)
left join stragglers using (run, kind)
left join (select member, name as waits_for, rank::bigint as slowest_rank from ranks) using (member)
order by run, total desc, name
