-- The sections of a summary, starting with the one that says most about the model's work.
-- Those with operators or kernels come first, among them a device's, and time comes before cycles.
with found as (
    select
        producer, basis, unit, min(path) as first_path,
        bool_or(role in ('operator', 'kernel', 'copy', 'device') and total > 0) is true as has_work
    from sums
    join paths using (path)
    group by all
),

ordered as (select *, min(first_path) over (partition by producer) as producer_path from found)

select
    producer, basis, unit,
    row_number() over (
        order by
            producer_path, not has_work, basis is distinct from if(has_work, 'device', 'wall'),
            unit != 'ns', unit != 'cycles', first_path
    ) as position
from ordered
