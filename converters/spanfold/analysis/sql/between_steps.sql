-- From the end of each whole step to the start of the next, as a loader or a scheduler may take.
select earlier.source_id, earlier.device_id, earlier.elapsed_ns, later.start_ns - earlier.end_ns as pause_ns
from steps as earlier
join steps as later
    on (earlier.source_id, earlier.step + 1) = (later.source_id, later.step)
    and earlier.device_id is not distinct from later.device_id
where earlier.status = 'whole' and later.status = 'whole' and pause_ns >= 0
