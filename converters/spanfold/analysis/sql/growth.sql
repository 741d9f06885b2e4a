-- The entries that grew most in one case, from the `chosen` sources that are not `is_after` to those that are.
-- An amount is self time in the median source, `per` what the case is, or per step if other cases share its steps.
with own as materialized (
    select
        source_id, step, is_after, count(distinct benchmark) > 1 as is_shared,
        min(per) filter (benchmark = $benchmark) as per,
        max(covers / nullif(value, 0)) filter (benchmark = $benchmark) as times
    from samples
    join chosen using (source_id)
    group by source_id, step, is_after
    having bool_or(benchmark = $benchmark)
),

scale as (
    select case when not bool_or(is_shared) then min(per) when count(step) > 0 then 'step' else 'run' end as per
    from own
),

sizes as (
    select source_id, is_after, sum(if(per = (select per from scale), times, 1)) as times from own group by all
),

spent as materialized (
    select
        records.source_id, basis, keys.name,
        unnest(['ns', 'cycles']) as unit, unnest([sum(counted_ns), sum(counted_cycles)]) as total
    from records
    join keys using (path)
    join own on records.source_id = own.source_id and coalesce(records.step, -1) = coalesce(own.step, -1)
    where role is distinct from 'step' or kind = 'span'
    group by records.source_id, basis, keys.name
),

typical as (
    select
        basis, unit, name,
        median(coalesce(total, 0) / times) filter (not is_after) as before,
        median(coalesce(total, 0) / times) filter (is_after) as after
    from (select distinct basis, unit, name from spent where total > 0)
    cross join sizes
    left join spent using (source_id, basis, unit, name)
    group by all
)

select *, after - before as change, (select per from scale) as per
from typical
where change > 0
window section as (partition by basis, unit)
-- The five largest of each section, but none that is a mere twentieth of the slowdown.
qualify row_number() over (section order by change desc, name) <= 5
    and change >= if(unit = $unit, $growth, max(change) over section) / 20
order by unit != $unit, basis != 'device', basis, change desc, name
