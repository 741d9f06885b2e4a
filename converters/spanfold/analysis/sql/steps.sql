-- A row for each step and each device that it launched work on. Steps share out a device's time.
with launched as materialized (
    select
        source_id, device_id, device, step, busy.* exclude (device_id, scope, step),
        own.step_id, coalesce(own.start_ns, first_ns) as own_start_ns, own.end_ns as own_end_ns
    from busy
    join device_names using (device_id)
    left join (select * from own_steps where start_ns is not null) as own using (source_id, step)
    where scope = 'step' and step is not null
),

-- The first step starts no earlier than the device finished older work, recorded or not.
older as (
    select device_id, greatest(max(end_ns), first(opened_ns)) as end_ns
    from (select device_id, min(own_start_ns) as began_ns, min(first_ns) as first_ns from launched group by all)
    join (select device_id, min(start_ns) as opened_ns from windows group by all) using (device_id)
    left join (select device_id as id, start_ns, end_ns, launch_start_ns, before_recording from work where step is null)
        on id = device_id and (before_recording or coalesce(launch_start_ns, start_ns) < began_ns)
    group by device_id
),

-- A step ends at the later of its own end and that of its last work, and starts once the step before has ended.
shared as (
    select
        launched.*,
        greatest(own_start_ns, older.end_ns, max(greatest(own_end_ns, last_ns)) over earlier) as start_ns,
        greatest(own_end_ns, last_ns, start_ns) as end_ns
    from launched
    join older using (device_id)
    window earlier as (
        partition by device_id order by own_start_ns, step rows between unbounded preceding and 1 preceding
    )
),

idle as materialized (
    select
        device_id, start_ns, end_ns,
        sum(duration_ns) over (partition by device_id order by start_ns rows unbounded preceding) as so_far_ns
    from gaps
),

on_devices as materialized (
    select
        shared.*,
        coalesce(at_end.so_far_ns - greatest(at_end.end_ns - shared.end_ns, 0), 0)
        - coalesce(at_start.so_far_ns - greatest(at_start.end_ns - shared.start_ns, 0), 0) as idle_ns
    from shared
    asof left join idle as at_start
        on shared.device_id = at_start.device_id and shared.start_ns >= at_start.start_ns
    asof left join idle as at_end on shared.device_id = at_end.device_id and shared.end_ns >= at_end.start_ns
),

operators as (select distinct source_id, step from records where role = 'operator'),

-- A cut may have dropped a step's own record.
joined as (
    select
        source_id, coalesce(own.rank, device_names.rank) as rank, device_id, on_devices.device,
        coalesce(own.step, on_devices.step) as step, step_id, name, phase, detail, tokens, calls,
        coalesce(on_devices.start_ns, own.start_ns) as start_ns,
        coalesce(on_devices.end_ns, own.end_ns) as end_ns,
        coalesce(on_devices.end_ns - on_devices.start_ns, duration_ns) as elapsed_ns,
        cycles, cost, cost_unit, restates,
        busy_ns, idle_ns::bigint as idle_ns, compute_ns, communication_ns, exposed_communication_ns,
        -- Work that ends this near to a window's end may have more queued behind it.
        is_partial or last_ns + $short_gap_ns > until_ns as is_partial
    from own_steps as own
    full join on_devices using (source_id, step_id)
    join cuts using (source_id)
    left join (select device_id, rank from device_names) as device_names using (device_id)
),

judged as (
    select
        joined.*,
        -- It launched nothing or ran no operator while others did, as when PyTorch begins a step as it stops.
        start_ns is not null and case
            when bool_or(device_id is not null) over source then device_id is null
            else detail is null and joined.step = max(joined.step) over source and operators.step is null
                and count(operators.step) over source > 0
        end as is_empty
    from joined
    left join operators using (source_id, step)
    window source as (partition by source_id)
)

select
    source_id, rank, device_id, device, step, step_id as id, name, phase, detail, tokens, calls,
    start_ns, end_ns, elapsed_ns,
    coalesce(elapsed_ns, cycles, cost)::double as total,
    case when elapsed_ns is not null or total is null then 'ns' when cycles is not null then 'cycles'
        else coalesce(cost_unit, 'cost') end as unit,
    busy_ns, if(is_partial, null, idle_ns) as idle_ns, compute_ns, communication_ns, exposed_communication_ns,
    case when is_partial then 'partial' when restates then 'restated' when is_empty then 'empty' else 'whole' end
        as status
from judged
order by step, rank, source_id, step_id, device_id
