-- Launches whose kernels were lost: later launches on their thread's device have theirs, or they cannot have been
-- still queued when the recording ended. A profiler whose buffer is full loses all the kernels from there on.
-- Nothing runs while a graph is captured, and what the user cut is not lost. The rest were `queued`.
with made as materialized (
    select
        source_id, id, parent_id, track_id, step, start_ns, start_ns + duration_ns as end_ns,
        regexp_matches(name, $begin_capture)::int - regexp_matches(name, $end_capture)::int as captures,
        regexp_matches(name, $kernel_launch) or regexp_matches(name, $graph_launch) as is_launch,
        regexp_matches(name, $device_sync) and duration_ns is not null as is_sync
    from runtime_records
    where kind = 'span' and (is_launch or is_sync or captures != 0)
),

linked as materialized (select distinct source_id, launch_id as id from device_records where launch_id is not null),

marked as materialized (
    select made.*, linked.id is not null as has_work from made left join linked using (source_id, id)
),

threads as materialized (
    select source_id, launch_track_id as track_id, max(max(launch_start_ns)) over (partition by device_id) as last_ns
    from device_work
    group by source_id, launch_track_id, device_id
),

-- Nothing is queued once the thread has waited for its device, or began two more steps after the last work.
drained as (
    select track_id, start_ns from made where is_sync
    union all
    select track_id, max(end_ns)
    from made
    join (select source_id, max(end_ns) as done_ns from device_work group by all) using (source_id)
    where is_launch and step is not null
    group by track_id, step, done_ns
    qualify lag(min(start_ns)) over (partition by track_id order by step) > done_ns
),

bare as (
    select marked.*, start_ns < greatest(coalesce(last_ns, any_last_ns), drained_ns) as is_lost
    from marked
    join (select source_id, min(last_ns) as any_last_ns from threads group by all) using (source_id)
    left join (select track_id, min(last_ns) as last_ns from threads group by all) using (track_id)
    left join (select track_id, max(start_ns) as drained_ns from drained group by all) using (track_id)
    -- A runtime's call may launch through the driver's, and then one of the two has the kernel.
    anti join (
        select source_id, unnest([id, parent_id]) as id from marked where has_work
    ) using (source_id, id)
    anti join (select source_id, id as parent_id from linked) using (source_id, parent_id)
    where is_launch and any_last_ns is not null
),

capturing as (
    select source_id, start_ns, captures > 0 as is_capturing from made where captures != 0
)

select source_id, count(*) filter (is_lost) as launches, count(*) filter (not is_lost) as queued
from bare
join cuts using (source_id)
asof left join capturing using (source_id, start_ns)
where is_capturing is not true and not drops_work and from_ns is null and until_ns is null
group by source_id
