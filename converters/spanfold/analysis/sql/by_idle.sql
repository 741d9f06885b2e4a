with causes as (
    select device_id, cause, sum(duration_ns)::bigint as total, count(*) as calls, max(duration_ns) as longest
    from gaps
    group by all
    union all
    -- A device that was never idle has a zero for each cause.
    select device_id, unnest(['host', 'short gap', 'other', 'unknown']), 0, 0, null
    from device_names
    anti join gaps using (device_id)
),

details as (
    select *, 'host' as cause from host_activity
    union all
    select *, 'other' from queued_behind
),

breakdowns as (
    select device_id, cause, list({'what': what, 'name': name, 'total': total} order by what, total desc, name) as during
    from (
        select * from details qualify row_number() over (partition by device_id, what order by total desc, name) <= 10
    )
    group by all
)

select
    source_id, rank, device, cause as name, 'ns' as unit, total,
    total / nullif(sum(total) over (partition by device_id), 0) as share,
    calls, longest, if(cause = 'host', doing, null) as longest_during, during
from causes
join device_names using (device_id)
left join longest_waits using (device_id)
left join breakdowns using (device_id, cause)
order by rank nulls first, device_id, total desc, list_position(['host', 'short gap', 'other', 'unknown'], cause)
