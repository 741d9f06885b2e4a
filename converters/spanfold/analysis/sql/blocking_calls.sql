-- The runtime calls in which the host waits for a device. A call inside another is part of that one.
with waiting as materialized (
    select call.path, call.name as call, call.line, call.operator, regexp_matches(call.name, $copy) as copies
    from paths as call
    left join paths as above on call.parent = above.path
    where call.role = 'runtime' and call.standing = 'part' and call.basis = 'wall'
        and above.role is distinct from 'runtime' and (copies or regexp_matches(call.name, $synchronise))
),

calls as materialized (
    select source_id, id, track_id, start_ns, duration_ns, call, line, operator, copies
    from runtime_records
    join waiting using (path)
),

-- A copy blocks if it is not asynchronous, or if it was done before its call returned.
blocking as materialized (
    select calls.*, start_ns + duration_ns as end_ns
    from calls
    left join (
        select source_id, launch_id as id, max(end_ns) <= max(launch_end_ns) as was_done
        from device_work
        where type = 'copy'
        group by all
    ) using (source_id, id)
    where not copies or coalesce(was_done, call not like '%Async%')
),

-- The device ran dry while a thread that launches its work was blocked, and then waited for it.
drained as (
    select blocking.source_id, id, sum(greatest(gaps.end_ns - greatest(gaps.start_ns, blocking.end_ns), 0)) as idle_ns
    from gaps
    asof join (
        select * from blocking join (select device_id, unnest(threads) as track_id from launching_threads) using (track_id)
    ) as blocking on gaps.device_id = blocking.device_id and gaps.start_ns >= blocking.start_ns
    -- The clocks may differ a little, but work that was launched after the call had returned is not what it awaited.
    anti join (select device_id, end_ns as done_ns, launch_start_ns as called_ns from device_work) as last
        on (gaps.device_id, gaps.start_ns) = (last.device_id, done_ns) and called_ns >= blocking.end_ns
    where cause = 'host' and gaps.start_ns <= blocking.end_ns + $short_gap_ns
    group by all
)

select
    id, coalesce(line, nullif(operator, '(no operator)'), call) as name, nullif(operator, '(no operator)') as op, call,
    duration_ns, coalesce(idle_ns, 0) as idle_ns,
    track_id in (select unnest(threads) from launching_threads) or not exists (from launching_threads)
        as holds_up_launches
from blocking
left join drained using (source_id, id)
