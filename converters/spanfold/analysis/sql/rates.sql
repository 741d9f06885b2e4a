-- The table by `shapes`, with rates over the `calls` whose work is known.
with with_device as (
    select source_id from hardware where describes_device
    union
    select source_id from sums join paths using (path) where role in ('runtime', 'kernel', 'copy', 'device')
),

timed as materialized (
    select
        producer, lane, keys.op as name, keys.shape, mhz, own_cycles,
        coalesce(stated_flops, cost[1] * repeats) as flops, coalesce(stated_bytes, cost[2] * repeats) as moved,
        -- Fills alone do no arithmetic, and the time of a call that only launches work says nothing of it.
        has_kernel or (launches and flops is null) as on_device,
        not on_device and (basis = 'device' or (may_be_on_host and with_device.source_id is null)) as by_itself,
        if(on_device, 'device', basis) as section,
        case when on_device then launched_ns when by_itself then own_ns end as ns
    from calls
    join keys using (path)
    join paths using (path)
    join hardware using (source_id)
    left join with_device using (source_id)
),

by_unit as (
    select *, 'ns' as unit, ns as amount, ns as time_ns from timed
    union all
    select *, 'cycles', own_cycles, own_cycles / mhz * 1000 from timed where by_itself
),

rates as (
    select
        producer, section as basis, unit, lane, name, shape,
        nullif(sum(flops) filter (amount is not null), 0) as all_flops,
        nullif(sum(flops) filter (time_ns is not null), 0)
            / nullif(sum(time_ns) filter (flops is not null), 0) / 1000 as tflop_per_s,
        nullif(sum(moved) filter (time_ns is not null), 0) / nullif(sum(time_ns) filter (moved is not null), 0)
            as gb_per_s,
        if(unit = 'cycles', all_flops / nullif(sum(amount) filter (flops is not null), 0), null) as flop_per_cycle
    from by_unit
    group by producer, section, unit, lane, name, shape
)

select shapes.* exclude (position), all_flops as flops, tflop_per_s, gb_per_s, flop_per_cycle
from shapes
left join rates
    on (shapes.producer, shapes.basis, shapes.unit, shapes.lane, shapes.name, shapes.shape)
    is not distinct from (rates.producer, rates.basis, rates.unit, rates.lane, rates.name, rates.shape)
order by position
