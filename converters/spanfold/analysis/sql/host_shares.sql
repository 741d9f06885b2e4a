-- The host's wall time, the part of that `in_operators`, and that in each activity.
select
    activity, sum(self) as total, sum(total) over () as whole,
    sum(sum(self) filter (outer_operator is not null)) over () as in_operators
from (select path, unit, self from sums)
join paths using (path)
where unit = 'ns' and basis = 'wall' and standing = 'part'
group by activity
