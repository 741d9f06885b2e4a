-- The entries that grew most between the `chosen` sources that are `is_after` and the others, in one case.
-- An amount is self time for each step of the case, or for each recording if it has none, in the median source.
with sampled as materialized (
    select distinct source_id, step, is_after from samples join chosen using (source_id) where benchmark = $benchmark
),

sizes as (select source_id, is_after, count(*) as samples from sampled group by all),

spent as (
    select
        records.source_id, basis, keys.name, sum(if($unit = 'cycles', counted_cycles, counted_ns)) as total
    from records
    join keys using (path)
    join sampled on records.source_id = sampled.source_id and coalesce(records.step, -1) = coalesce(sampled.step, -1)
    where role is distinct from 'step' or kind = 'span'
    group by all
),

typical as (
    select
        basis, name,
        median(coalesce(total, 0) / samples) filter (not is_after) as before,
        median(coalesce(total, 0) / samples) filter (is_after) as after
    from (select distinct basis, name from spent)
    cross join sizes
    left join spent using (source_id, basis, name)
    group by all
)

select *, after - before as change, (select count(step) > 0 from sampled) as by_step
from typical
where change > 0
qualify change >= max(change) over () / 20
order by basis != 'device', basis, change desc, name
