with peaks as materialized (
    select
        source_id, rank, device, max(allocated) as peak, nullif(max(reserved), 0) as reserved,
        unnest(arg_min({'top': nth, 'peak_ns': start_ns, 'peak_after_ns': after_ns, 'step': step}, (-allocated, nth))),
        bool_and(address is not null and change is not null) as is_complete
    from allocations
    where allocated is not null
    group by source_id, rank, device
),

-- A block is held at the peak if the last event at its address, up to then, allocated it.
-- Of +8 at A, +4 at B, -8 at A and +16 at C, with 100 allocated before, the peak is 120: B, C and the 100.
blocks as materialized (
    select source_id, device, parent_id, op, change
    from allocations
    join peaks using (source_id, device)
    where nth <= top and address is not null and allocated is not null
    qualify nth = max(nth) over (partition by source_id, device, address) and change > 0
),

callers as (
    select source_id, id as parent_id, allocator
    from records
    semi join blocks on records.source_id = blocks.source_id and records.id = blocks.parent_id
    join paths using (path)
),

holders as materialized (
    select
        source_id, device, coalesce(allocator, op, '(no operator)') as name,
        sum(change)::bigint as total, count(*) as calls
    from blocks
    left join callers using (source_id, parent_id)
    group by all
),

-- If the blocks come to more than the peak, releases were lost, and no holder is to be believed.
rests as (
    select source_id, device, peak, is_complete, peak - coalesce(sum(total), 0)::bigint as rest
    from peaks
    left join holders using (source_id, device)
    group by source_id, device, peak, is_complete
),

parts as (
    select holders.* from holders join rests using (source_id, device) where rest >= 0
    union all
    select
        source_id, device, if(rest > 0 and is_complete, '(before the recording)', '(not known)'),
        if(rest > 0, rest, peak), null
    from rests
    where rest != 0 or peak = 0
)

select
    source_id, rank, device, name, 'bytes' as unit, total, total / nullif(peak, 0) as share, calls,
    peak, reserved, peak_ns, peak_after_ns, step::bigint as step, rest < 0 as lost_releases
from parts
join peaks using (source_id, device)
join (select source_id, device, rest from rests) using (source_id, device)
order by device = 'CPU', peak desc, rank, source_id, device, total desc, name
