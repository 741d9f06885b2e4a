-- At most 1,000 points for a device: the lowest and highest of each short run of events, so no peak is lost.
with runs as (
    select *, (nth - 1) // ceil(count(*) over (partition by source_id, device) / 500)::bigint as run
    from allocations
    where allocated is not null
)

select source_id, rank, device, start_ns, allocated, reserved
from runs
window short as (partition by source_id, device, run)
qualify nth in (arg_min(nth, (allocated, nth)) over short, arg_min(nth, (-allocated, nth)) over short)
order by source_id, device, nth
