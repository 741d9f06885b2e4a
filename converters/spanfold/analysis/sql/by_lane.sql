-- Lanes are compared with those whose names differ from theirs only in a number.
with by_stage as materialized (
    select
        producer, basis, unit, regexp_replace(lane, '\d+', '', 'g') as family, lane, name,
        coalesce(sum(self), 0) as self, min(path) as first_path
    from sums
    join paths using (path)
    where lane is not null and standing = 'part'
    group by all
),

compared as (
    select
        *,
        count(distinct lane) over lanes as peers,
        sum(self) over lanes / peers as mean,
        self - sum(self) over (partition by producer, basis, unit, family, name) / peers as excess
    from by_stage
    window lanes as (partition by producer, basis, unit, family)
)

select
    producer, basis, unit, lane as name, sum(self) as total,
    if(first(peers) > 1, total / nullif(first(mean), 0) - 1, null) as over_mean,
    if(over_mean > 0, first(compared.name order by excess desc, first_path), null) as stage,
    if(over_mean > 0, max(excess), null) as stage_over_mean
from compared
join sections using (producer, basis, unit)
group by producer, basis, unit, lane, position, family
order by position, family, lane
