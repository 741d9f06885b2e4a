-- Steps from a marker follow the host, which may run ahead. This is how long the device took over each: from the
-- end of the work of the step before to the end of its own.
select
    source_id, device_id, step, until_ns - from_ns as elapsed_ns, last_ns - until_ns as behind_ns,
    greatest(until_ns, last_ns) - lag(greatest(until_ns, last_ns)) over in_order as paced_ns
from step_bounds
semi join (from own_steps where from_marker) using (source_id, step_id)
window in_order as (partition by source_id, device_id order by step)
qualify lag(step) over in_order = step - 1 and paced_ns >= 0
