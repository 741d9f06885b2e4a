-- The whole of each scope of `coverage`.
select
    device_id, scope, min(start_ns) as first_ns, max(end_ns) as last_ns,
    max(busy_ns) as busy_ns, max(compute_ns) as compute_ns, max(communication_ns) as communication_ns,
    max(either_ns) - max(compute_ns) as exposed_communication_ns
from coverage
group by device_id, scope
