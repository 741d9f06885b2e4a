-- What the host did while each device waited for it, summed over all those gaps. An `annotation` has all
-- the time under it. That of the outermost `operator`s adds up, and so does that of the `line`s.
with spent as materialized (
    select device_id, path, parent, name, role, line, activity, outer_operator, is_recursive, total
    from (select device_id, path, sum(overlap_ns) as total from host_overlap group by all)
    join paths using (path)
    where standing = 'part'
),

own as materialized (
    select spent.*, spent.total - coalesce(children.total, 0) as self
    from spent
    left join (select device_id, parent as path, sum(total) as total from spent group by all) as children
        using (device_id, path)
)

select device_id, what, name, sum(total)::bigint as total
from (
    select device_id, 'activity' as what, activity as name, self as total from own
    union all
    select device_id, 'annotation', name, total from own where role = 'annotation' and not is_recursive
    union all
    select device_id, 'operator', outer_operator, self from own
    union all
    select device_id, 'line', line, self from own
)
where name is not null
group by all
having sum(total) > 0
