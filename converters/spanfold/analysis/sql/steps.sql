-- A row for each step and each device that it launched work on, with what the device did in that time.
with edges as (
    select source_id, device_id, step, step_id, last_ns, unseen_ns,
        unnest([from_ns, until_ns]) as at_ns, unnest([-1, 1]) as sign
    from step_bounds
),

-- What a device had done by some time is what the work begun by then covers, less the part still to come.
on_devices as (
    select
        source_id, edges.device_id, step, step_id, last_ns, max(unseen_ns) as unseen_ns,
        min(at_ns) as start_ns, max(at_ns) as end_ns,
        sum(sign * (busy_ns - beyond(null, at_ns, greatest(busy_until, done.end_ns))))::bigint as busy_ns,
        sum(sign * (compute_ns - beyond(null, at_ns, compute_end)))::bigint as compute_ns,
        sum(sign * (communication_ns - beyond(null, at_ns, communication_end)))::bigint as communication_ns,
        sum(sign * (either_ns - beyond(null, at_ns, greatest(compute_end, communication_end))))::bigint as either_ns
    from edges
    asof left join (select * from coverage where scope = 'device' and is_last_to_start) as done
        on edges.device_id = done.device_id and at_ns >= done.start_ns
    group by source_id, edges.device_id, step, step_id, last_ns
),

operators as (select distinct source_id, step from operator_records),

-- A cut may have dropped a step's own record.
joined as (
    select
        source_id, coalesce(own.rank, device_names.rank) as rank, device_id, device,
        coalesce(own.step, on_devices.step) as step, step_id, name, phase, detail, tokens, calls,
        coalesce(on_devices.start_ns, own.start_ns) as start_ns,
        coalesce(on_devices.end_ns, own.end_ns) as end_ns,
        coalesce(on_devices.end_ns - on_devices.start_ns, duration_ns) as elapsed_ns,
        cycles, cost, cost_unit, restates, unseen_ns,
        busy_ns, compute_ns, communication_ns, either_ns - compute_ns as exposed_communication_ns,
        -- Work that ends this near to a window's end may have more queued behind it.
        -- And a step whose own record a window dropped began before that window.
        is_partial or last_ns + $short_gap_ns > until_ns or (step_id is null and from_ns is not null) as is_partial
    from own_steps as own
    full join on_devices using (source_id, step_id)
    join cuts using (source_id)
    left join (select device_id, device, rank from device_names) as device_names using (device_id)
),

judged as (
    select
        joined.*,
        -- PyTorch begins one more step as it stops, which may hold a last stray operator.
        detail is null and joined.step = max(joined.step) over source as may_be_stub,
        start_ns is not null and case
            when may_be_stub and dense_rank() over earlier > 2 and elapsed_ns < 0.02 * min(elapsed_ns) over earlier
                then true
            when bool_or(device_id is not null) over source then device_id is null
            else may_be_stub and operators.step is null and count(operators.step) over source > 0
        end as is_empty
    from joined
    left join operators using (source_id, step)
    window source as (partition by source_id),
        earlier as (partition by source_id order by joined.step groups between unbounded preceding and 1 preceding)
)

select
    source_id, rank, device_id, device, step, step_id as id, name, phase, detail, tokens, calls,
    start_ns, end_ns, elapsed_ns,
    coalesce(elapsed_ns, cycles, cost)::double as total,
    case when elapsed_ns is not null or total is null then 'ns' when cycles is not null then 'cycles'
        else coalesce(cost_unit, 'cost') end as unit,
    busy_ns, if(is_partial, null, elapsed_ns - busy_ns - unseen_ns) as idle_ns,
    compute_ns, communication_ns, exposed_communication_ns,
    case when is_partial then 'partial' when restates then 'restated' when is_empty then 'empty' else 'whole' end
        as status
from judged
order by step, rank, source_id, step_id, device_id
