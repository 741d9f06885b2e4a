-- Whatever was launched in neither the backward pass nor the optimizer is `forward`.
with spent as materialized (
    select
        if(is_early, $before, coalesce(pass, 'forward')) as name, module, self, communicates,
        role in ('kernel', 'copy', 'device') as on_device, outer_operator is not null or role = 'runtime' as in_call,
        pass is not null or outer_operator like 'aten::%' as is_torch
    from sums
    join paths using (path)
    where unit = 'ns' and standing = 'part'
),

times as (
    select
        name,
        sum(self) filter (on_device)::bigint as device_ns,
        sum(self) filter (on_device and communicates)::bigint as communication_ns,
        sum(self) filter (on_device is not true and in_call)::bigint as host_ns
    from spent
    where (select bool_or(is_torch) from spent)
    group by name
),

-- A gap belongs to the pass whose work ends it.
idle as (
    select if(is_early, $before, coalesce(pass, 'forward')) as name, sum(duration_ns)::bigint as idle_ns
    from gaps
    left join (
        select source_id, id as work_id, pass, is_early
        from (select source_id, id, path from device_records)
        join paths using (path)
    ) using (source_id, work_id)
    group by 1
),

in_modules as (
    select name, list({'name': module, 'total': total} order by total desc, module)[:10] as modules
    from (
        select name, module, sum(self)::bigint as total
        from spent
        where module is not null and if(exists (select 1 from device_work), on_device, in_call)
        group by all
    )
    group by name
)

select
    name, 'ns' as unit, coalesce(if(has_device, device_ns, host_ns), 0) as total,
    total / nullif(sum(total) over (), 0) as share, device_ns,
    if(device_ns is null, null, coalesce(communication_ns, 0)) as communication_ns, host_ns,
    if(device_ns is null, idle_ns, coalesce(idle_ns, 0)) as idle_ns, modules
from times
cross join (select count(*) > 0 as has_device from device_work)
left join idle using (name)
left join in_modules using (name)
order by list_position(['forward', 'backward', 'optimizer', $before], name)
