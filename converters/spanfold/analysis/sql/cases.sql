-- Each measure of each case of one side of a comparison, as named by `qualifiers`: at `place` 0 on its slowest
-- rank, process or device, and then on each. Where the side has several runs, each is one sample.
with named as materialized (
    select
        concat_ws(': ', variant, benchmark) as name, measure, unit, per, job, source_id, device_id, phase, tokens,
        producer, model, covers, value / if($by_layer, coalesce(layers, 1), 1) as value,
        phase = 'prefill' and tokens is null and is_cached as is_cached
    from samples
    join qualifiers using (source_id)
    join (select source_id, producer, model from sources) using (source_id)
),

by_place as (
    select
        name, measure, unit, per, job, list(value) as sampled, median(value) as middle, steady_mean(sampled) as mean,
        concat_ws(', ', coalesce('rank ' || rank, file), device) as located,
        row_number() over (partition by name, measure, unit, per, job order by rank, file, device_id) as number
    from named
    join (select source_id, rank, name as file from sources) using (source_id)
    left join (select device_id, device from device_names) using (device_id)
    group by name, measure, unit, per, job, source_id, rank, file, device_id, device
),

by_job as (
    select
        name, measure, unit, per, place, min(located) as located, max(middle) as middle, max(mean) as mean,
        first(sampled order by middle desc, number) as sampled
    from (select *, unnest([0, number]) as place from by_place)
    group by name, measure, unit, per, place, job
),

by_case as (
    select
        name, measure, unit, per, place, min(located) as located, count(*) as runs,
        if(runs = 1, first(sampled), list(middle)) as xs, steady_mean(list(mean)) as mean
    from by_job
    group by name, measure, unit, per, place
),

described as (
    select
        name, measure, unit, per, coalesce(sum(covers), 0) as covers, min(producer) as producer, min(model) as model,
        bool_or(is_cached) is true as is_cached, median(tokens) filter (phase = 'prefill') as prompt
    from named
    group by all
)

select
    * exclude (xs), list_median(xs) as median, len(xs) as samples, list_max(xs) as slowest, list_avg(xs) as plain_mean,
    if(len(xs) < 8, list_min(xs), list_aggregate(xs, 'quantile_cont', 0.25)) as low,
    if(len(xs) < 8, list_max(xs), list_aggregate(xs, 'quantile_cont', 0.75)) as high
from by_case
join described using (name, measure, unit, per)
order by sum(covers) over (partition by name, place) desc, name, measure != 'elapsed', measure, unit
