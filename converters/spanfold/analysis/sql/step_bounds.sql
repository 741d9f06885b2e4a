-- When each step had each device that it launched work on. The steps of one process never overlap on a device.
with launched as materialized (
    select
        source_id, device_id, step, step_id, coalesce(stretch, 0) as stretch, first_ns, last_ns, from_marker, drops_work,
        own.start_ns as stated_start_ns, coalesce(own.start_ns, first_ns) as own_start_ns,
        if(from_marker, own.end_ns, greatest(own.end_ns, last_ns)) as own_end_ns
    from (
        select source_id, device_id, step, min(start_ns) as first_ns, max(end_ns) as last_ns
        from device_work
        where step is not null
        group by all
    )
    join (select source_id, drops_work from cuts) using (source_id)
    left join (select * from own_steps where start_ns is not null) as own using (source_id, step)
),

-- The first step starts no earlier than the device finished older work.
older as (
    select source_id, device_id, max(end_ns) as end_ns
    from device_work
    join (select source_id, device_id, min(own_start_ns) as began_ns from launched group by all)
        using (source_id, device_id)
    where step is null and (before_recording or coalesce(launch_start_ns, start_ns) < began_ns)
    group by all
)

-- A step ends at the later of its own end and that of its last work, and starts once the step before has ended.
-- One that runs from marker to marker keeps those times.
select
    source_id, device_id, step, step_id, launched.last_ns,
    -- A step that follows another keeps its length, though a cut dropped work between them, or its own span.
    case
        when max(step) over earlier is distinct from step - 1 then greatest(own_start_ns, windows.start_ns)
        when step_id is not null or not drops_work then own_start_ns
    end as earliest_ns,
    greatest(earliest_ns, older.end_ns, max(own_end_ns) over earlier) as free_ns,
    if(from_marker, own_start_ns, free_ns) as from_ns, greatest(own_end_ns, from_ns) as until_ns,
    -- The part of it before the device's window, in which nothing is known of the device.
    greatest(least(windows.start_ns, first_ns, until_ns) - from_ns, 0) as unseen_ns
from launched
join windows using (device_id, stretch)
left join older using (source_id, device_id)
window earlier as (
    partition by source_id, device_id order by stated_start_ns nulls first, step
    rows between unbounded preceding and 1 preceding
)
