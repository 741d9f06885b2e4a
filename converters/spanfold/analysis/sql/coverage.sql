-- How long a device's work has kept it busy, counting once what ran at once: running sums in order of start.
-- The `scope` is all of the `device`'s work, that launched `before` the recording, or that `outside` the steps.
-- Two processes that share a device may use the same `id`, but not the same `work_row`.
with scoped as (
    select device_id, 'device' as scope, id, rowid as work_row, type, start_ns, end_ns from device_work
    union all
    select device_id, if(before_recording, 'before', 'outside'), id, rowid, type, start_ns, end_ns
    from device_work
    where before_recording or (step is null and exists (select 1 from own_steps))
),

-- Until when the earlier work keeps the device busy, computing and communicating.
reached as (
    select
        *,
        max(end_ns) over earlier as busy_until,
        max(if(type = 'compute', end_ns, null)) over earlier as compute_until,
        max(if(type = 'communication', end_ns, null)) over earlier as communication_until
    from scoped
    window earlier as (
        partition by device_id, scope order by start_ns, id, work_row
        rows between unbounded preceding and 1 preceding
    )
)

select
    device_id, scope, id, work_row, start_ns, end_ns, busy_until,
    greatest(compute_until, if(type = 'compute', end_ns, null)) as compute_end,
    greatest(communication_until, if(type = 'communication', end_ns, null)) as communication_end,
    sum(beyond(busy_until, start_ns, end_ns)) over so_far::bigint as busy_ns,
    sum(if(type = 'compute', beyond(compute_until, start_ns, end_ns), 0)) over so_far::bigint as compute_ns,
    sum(if(type = 'communication', beyond(communication_until, start_ns, end_ns), 0)) over so_far::bigint
        as communication_ns,
    sum(if(type = 'copy', 0, beyond(greatest(compute_until, communication_until), start_ns, end_ns)))
        over so_far::bigint as either_ns
from reached
window so_far as (partition by device_id, scope order by start_ns, id, work_row rows unbounded preceding)
