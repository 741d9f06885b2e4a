with idle as (select device_id, sum(duration_ns)::bigint as idle_ns from gaps group by device_id),

before as (select device_id, busy_ns as before_ns from busy where scope = 'before')

select
    source_id, rank, device,
    busy_ns + coalesce(idle_ns, 0) as window_ns, busy_ns, coalesce(idle_ns, 0) as idle_ns,
    compute_ns, communication_ns, exposed_communication_ns, coalesce(before_ns, 0) as before_recording_ns,
    device as name, window_ns as total
from busy
join device_names using (device_id)
left join idle using (device_id)
left join before using (device_id)
where scope = 'device'
order by rank nulls first, device_id
