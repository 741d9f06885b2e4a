-- The gaps in the union of a device's work, within its window. The work that ends each decides its cause.
with reached as (
    select
        source_id, rank, device_id, id, step, work.start_ns, launch_start_ns, launch_end_ns,
        launched_by_operator, busy_until, coalesce(stretch, 0) as stretch
    from device_work as work
    join (select work_row, busy_until from coverage where scope = 'device') on work_row = work.rowid
    left join (select source_id, step, stretch from own_steps where start_ns is not null) using (source_id, step)
),

whole as materialized (
    select
        source_id, rank, device_id, id, step, launch_start_ns, launch_end_ns,
        greatest(busy_until, windows.start_ns) as from_ns, reached.start_ns as until_ns,
        case
            when launch_start_ns is null then 'unknown'
            when launch_start_ns > from_ns then 'host'
            -- An operator may launch its work at any time while it runs.
            when launched_by_operator and launch_end_ns > from_ns then 'host'
            when until_ns - from_ns < $short_gap_ns then 'short gap'
            else 'other'
        end as cause,
        -- Work that did not start once its launch had returned was queued from then on.
        if(cause = 'host' and until_ns - launch_end_ns >= $short_gap_ns, launch_end_ns, until_ns) as queued_ns
    from reached
    join windows using (device_id, stretch)
    where until_ns > from_ns
),

parts as (
    select source_id, rank, device_id, cause, from_ns, queued_ns as until_ns, id, step from whole
    union all
    select source_id, rank, device_id, 'other', queued_ns, until_ns, id, step from whole
    union all
    select source_id, rank, device_id, 'host', last_ns, end_ns, null, null
    from windows
    join device_names using (device_id)
)

select
    source_id, rank, device_id, device, cause,
    from_ns as start_ns, until_ns as end_ns, until_ns - from_ns as duration_ns, step, id as work_id
from parts
join (select device_id, device from device_names) using (device_id)
where until_ns > from_ns
order by device_id, start_ns
