select
    name, 'ns' as unit, sum(duration_ns)::bigint as total, total / nullif(sum(total) over (), 0) as share,
    count(*) as calls, sum(idle_ns)::bigint as idle_ns,
    first(op order by duration_ns desc, id) as op, first(call order by duration_ns desc, id) as longest_call
from blocking_calls
group by name
order by total desc, name
