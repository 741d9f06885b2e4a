-- The sources that have memory events, and when each began.
select source_id, min(start_ns) as first_ns
from records
where kind = 'span' or role = 'memory'
group by source_id
having bool_or(role = 'memory')
