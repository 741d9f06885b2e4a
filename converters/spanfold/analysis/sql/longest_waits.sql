-- What the host did in each device's longest wait for it: the innermost span that covers half of the wait,
-- best of all on the thread of its launch. Failing that, the name whose outermost spans cover the most.
with longest as materialized (
    select gaps.source_id, gaps.device_id, gaps.start_ns, gaps.end_ns, threads, launch_track_id, launch_id
    from (
        select * from gaps where cause = 'host'
        qualify row_number() over (partition by device_id order by duration_ns desc, start_ns) = 1
    ) as gaps
    join (select source_id, list(distinct launch_track_id) as threads from device_work group by all) using (source_id)
    left join (select source_id, id as work_id, launch_track_id, launch_id from device_work) using (source_id, work_id)
),

spans as materialized (
    select
        device_id, id, parent_id, path, duration_ns, id = longest.launch_id as is_launch,
        track_id = launch_track_id as launches, longest.end_ns - longest.start_ns as wait_ns,
        least(records.start_ns + duration_ns, longest.end_ns) - greatest(records.start_ns, longest.start_ns) as covered
    from records
    join longest using (source_id)
    where records.start_ns <= longest.end_ns and (covered > 0 or is_launch) and list_contains(threads, track_id)
        and counted_ns is not null and role is distinct from 'step' and role is distinct from 'recording'
),

named as (
    select spans.*, name, if(context = name, name, concat_ws(' > ', context, name)) as in_context
    from spans
    join paths using (path)
),

by_name as (
    select device_id, name, sum(covered) as covered, first(wait_ns) as wait_ns
    from named
    anti join (select device_id, id as parent_id from spans where covered > 0) using (device_id, parent_id)
    where covered > 0
    group by all
),

short_calls as (
    select device_id, 'short calls, above all ' || first(name order by covered desc, name) as doing
    from by_name
    group by device_id
    having 2 * sum(covered) >= first(wait_ns)
)

select
    device_id,
    coalesce(
        first(in_context order by launches desc, duration_ns, id desc) filter (2 * covered >= wait_ns),
        first(doing),
        '(not recorded), then ' || first(in_context) filter (is_launch)
    ) as doing
from named
left join short_calls using (device_id)
group by device_id
