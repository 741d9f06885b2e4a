-- Device work by the line that launched it or, with no device, the time of operators by the line that called them.
with spent as materialized (
    select
        coalesce(line, if(pass = 'backward', '(backward pass)', '(no line)')) as name, line, basis, self,
        if(exists (select 1 from device_work), operator, outer_operator) as op,
        if(role in ('kernel', 'copy', 'device') or is_outer_operator, calls, 0) as calls
    from sums
    join paths using (path)
    where unit = 'ns' and standing = 'part'
        and if(exists (select 1 from device_work), role in ('kernel', 'copy', 'device'), outer_operator is not null)
),

by_op as (
    select name, op, min(basis) as basis, sum(self) as self, sum(calls) as calls
    from spent
    where exists (select 1 from spent where line is not null)
    group by name, op
)

select
    name, min(basis) as basis, 'ns' as unit, sum(self)::bigint as total,
    total / nullif(sum(total) over (), 0) as share, sum(calls)::bigint as calls,
    first(op order by self desc, op) as op
from by_op
group by name
order by total desc, name
