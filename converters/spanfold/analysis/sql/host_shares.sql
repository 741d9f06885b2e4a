-- Where a profile of PyTorch has no device: its time, the part of that `in_operators`, and that in each activity.
select
    activity, sum(self) as total, sum(total) over () as whole,
    sum(sum(self) filter (outer_operator is not null)) over () as in_operators
from (select path, unit, self from sums)
join paths using (path)
where unit = 'ns' and basis = 'wall' and standing = 'part' and not exists (select 1 from device_work)
group by activity
