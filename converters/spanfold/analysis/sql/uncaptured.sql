-- The time of the work that graphs replayed and that has no operator for want of their capture, and of all work.
-- A source that was joined to a capture has its own count of what stayed unpaired.
select
    coalesce(sum(self) filter (lacks_capture and has_operators and not list_contains($joined, source_id)), 0)
        as replayed,
    coalesce(sum(self), 0) as whole
from sums
join paths using (path)
-- Where a profiler records no operators, its capture has none either.
cross join (select bool_or(role = 'operator' or producer = 'kineto') as has_operators from paths)
where unit = 'ns' and kind = 'span' and role in ('kernel', 'copy', 'device') and standing = 'part'
