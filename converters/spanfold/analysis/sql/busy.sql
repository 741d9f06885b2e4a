-- How long work kept a device busy, counting once what ran at once. The `scope` is all of the device's work,
-- that of one `step` (or of none), or that launched `before` the recording.
with scoped as (
    select device_id, 'device' as scope, null as step, type, start_ns, end_ns from work
    union all
    select device_id, if(before_recording, 'before', 'step'), if(before_recording, null, step), type, start_ns, end_ns
    from work
),

reached as (
    select
        *,
        max(end_ns) over earlier as any_ns,
        max(if(type = 'compute', end_ns, null)) over earlier as compute_ns,
        max(if(type = 'communication', end_ns, null)) over earlier as communication_ns
    from scoped
    window earlier as (
        partition by device_id, scope, step order by start_ns
        rows between unbounded preceding and 1 preceding
    )
),

-- What each piece of work adds to the time that the earlier ones cover.
added as (
    select
        *,
        greatest(end_ns - greatest(start_ns, any_ns), 0) as to_any,
        greatest(end_ns - greatest(start_ns, compute_ns), 0) * (type = 'compute')::int as to_compute,
        greatest(end_ns - greatest(start_ns, communication_ns), 0) * (type = 'communication')::int
            as to_communication,
        greatest(end_ns - greatest(start_ns, compute_ns, communication_ns), 0) * (type != 'copy')::int
            as to_either
    from reached
)

select
    device_id, scope, step, min(start_ns) as first_ns, max(end_ns) as last_ns,
    sum(to_any)::bigint as busy_ns,
    sum(to_compute)::bigint as compute_ns,
    sum(to_communication)::bigint as communication_ns,
    sum(to_either - to_compute)::bigint as exposed_communication_ns
from added
group by all
