-- A device's window: from its first work to its last, widened to the steps that launched work on it.
-- There is one for each stretch, so that steps which a cut left out are not idle time.
with extents as (
    select
        device_id, coalesce(stretch, 0) as stretch,
        min(work.start_ns) as first_ns, max(work.end_ns) as last_ns,
        min(own.start_ns) filter (not is_partial) as steps_start_ns,
        max(own.end_ns) filter (not is_partial) as steps_end_ns,
        max(own.start_ns + waited_ns) as backlog_end_ns,
        -- If the first work has no launch or was long queued, the device was busy with unrecorded work.
        -- A launch that a cut dropped is taken to have been prompt.
        arg_min_null(
            coalesce(work.start_ns - launch_end_ns <= 1_000_000, drops_work and step is not null), work.start_ns
        ) as began_idle
    from device_work as work
    join (select source_id, drops_work from cuts) using (source_id)
    left join (select * from own_steps where start_ns is not null) as own using (source_id, step)
    left join (select source_id, step, device, max(waited_ns) as waited_ns from backlogs group by all)
        using (source_id, step, device)
    group by all
),

widened as (
    select
        *,
        if(began_idle, least(first_ns, steps_start_ns), first_ns) as from_ns,
        greatest(last_ns, steps_end_ns) as end_ns
    from extents
)

select
    device_id, stretch, last_ns, end_ns,
    -- Time in which the device was still busy with steps that a cut dropped is no part of it.
    greatest(
        least(first_ns, greatest(from_ns, lag(end_ns) over (partition by device_id order by stretch))),
        if(backlog_end_ns < last_ns, backlog_end_ns, null)
    ) as start_ns
from widened
